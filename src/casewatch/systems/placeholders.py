"""`{{input}}` and the like, in the URL, headers and body of a request."""

import re
from collections.abc import Callable, Iterator

from casewatch.core.values import Json, as_text, leaves, map_leaves
from casewatch.formats.json_paths import compile_path, select
from casewatch.systems import CallError

ANY = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
CHOICES = "{{input}}, {{input.key}}, {{message}}, {{message.key}}, {{id}}, {{session}} and {{token}}"
_KNOWN = re.compile(r"\{\{\s*((?:input|message)(?:[.\[][^\s{}]*)?|id|session|token)\s*\}\}")


def list_names(template: Json) -> set[str]:
    return {name for _, leaf in leaves(template) if isinstance(leaf, str) for name in _KNOWN.findall(leaf)}


def list_unknown(text: str) -> Iterator[str]:
    for found in ANY.finditer(text):
        try:
            if not (_KNOWN.fullmatch(found[0]) and compile_path(found[1])):
                yield found[0]
        except ValueError:
            yield found[0]


def fill_text(text: str, values: Json, escape: Callable[[str], str] = str) -> str:
    """What is filled in is never looked at for further placeholders."""
    return _KNOWN.sub(lambda found: escape(as_text(_look_up(found[1], values))), text)


def fill_json(template: Json, values: Json) -> Json:
    """A placeholder that stands alone keeps its value's type."""

    def fill(leaf: Json) -> Json:
        if not isinstance(leaf, str):
            return leaf
        whole = _KNOWN.fullmatch(leaf)
        return _look_up(whole[1], values) if whole else fill_text(leaf, values)

    return map_leaves(template, fill)


def fill_headers(headers: dict[str, str], values: Json) -> dict[str, str]:
    filled = {name: fill_text(value, values) for name, value in headers.items()}
    for name, value in filled.items():
        if re.search(r"[\x00-\x1f\x7f\x85\u2028\u2029]", value):
            raise CallError(f"the header {name} would hold a line break or another control character")
    return filled


def _look_up(name: str, values: Json) -> Json:
    try:
        return select(values, name)
    except LookupError:
        raise CallError(f"the request needs {name}, which this case lacks") from None
