"""All that is observed of a repository, apart from any guess."""

import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from casewatch.core.values import Json
from casewatch.core.words import plural, some
from casewatch.formats.json_text import parse_json
from casewatch.tools.evalgate.scan import DEPENDS_ON, Observation
from casewatch.tools.evalgate.scan.code import Function, other_code, python_code
from casewatch.tools.evalgate.scan.reading import CODE, FIXTURE, MANIFESTS, PROMPT_FILE, SourceFiles, is_product, short

_LIBRARIES = re.compile(
    r"(?i)(openai|anthropic|litellm|ollama|ai|cohere|mistralai|groq|dspy|instructor|transformers|google-genai"
    r"|google-generativeai|pydantic-ai|(langchain|langgraph|llama[-_]index|@ai-sdk|@anthropic-ai|@langchain)[\w/-]*)(?![\w-])"
)
_NOT_PROSE = re.compile(r"\s*([#|<]|\[!|!\[|\.\. |[=-]{3}|$)")
_MARKUP = re.compile(r"!\[[^\]]{0,200}\]\([^)]{0,500}\)|<[^>]{0,500}>|\]\([^)]{0,500}\)|[\[\]*`]")


class Survey(NamedTuple):
    observed: list[Observation]
    functions: list[Function]
    product: dict[str, Observation]  # "name" and "description", as the manifest or the README gives them


def survey(repository: SourceFiles) -> Survey:
    found = Survey([], [], {})
    for name in sorted(name for name in repository.names if "/" not in name):
        if name in MANIFESTS:
            found.observed.extend(_manifest(name, repository.text(name), found.product))
        elif re.fullmatch(r"(?i)readme(\.(md|rst|txt))?", name):
            found.observed.extend(_readme(name, repository.text(name)))
    for name in filter(is_product, repository.names):
        if name.endswith(".py"):
            observed, functions = python_code(name, repository.text(name))
            found.observed.extend(observed)
            found.functions.extend(functions)
        elif name.endswith(CODE):
            found.observed.extend(other_code(name, repository.text(name)))
        elif PROMPT_FILE.search(name) and (first := re.search(r"\S", text := repository.text(name))):
            line = text.count("\n", 0, first.start()) + 1
            found.observed.append(Observation("prompt", name, line, short(text[first.start() :])))
    found.observed.extend(_fixtures(repository.names))
    found.observed.sort(key=lambda one: one.kind == "prompt" and "prompt" not in one.file.lower())
    if readme := next((one for one in found.observed if one.kind == "readme"), None):
        found.product.setdefault("description", readme)
    return found


def _readme(name: str, text: str) -> Iterator[Observation]:
    """Its first paragraph of prose."""
    line = 1
    text = re.sub(r"(?s)<!--.*?-->|```.*?```", lambda hidden: "\n" * hidden[0].count("\n"), text[:20_000])
    for paragraph in text.split("\n\n"):
        lines = paragraph.split("\n")
        prose = [(number, one) for number, one in enumerate(lines, line) if not _NOT_PROSE.match(one)]
        words = _MARKUP.sub("", " ".join(one for _, one in prose))
        if len(re.findall(r"\b[^\W\d]{2,}\b", words)) >= 5:
            yield Observation("readme", name, prose[0][0], short(words, 200))
            return
        line += len(lines) + 1


def _table(value: Json, *keys: str) -> dict[str, Json]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _manifest(file: str, text: str, product: dict[str, Observation]) -> Iterator[Observation]:
    try:
        data = parse_json(text) if file.endswith(".json") else tomllib.loads(text)
    except ValueError:
        return
    about = _table(data) if file.endswith(".json") else _table(data, "tool", "poetry") | _table(data, "project")

    def line_of(*words: str) -> int:
        lines = enumerate(text.split("\n"), 1)
        return next((number for number, line in lines if all(word in line for word in words)), 1)

    for key in ("name", "description"):
        if isinstance(value := about.get(key), str) and value:
            product.setdefault(key, Observation("manifest", file, line_of(key, value[:30]), short(value, 200)))
            yield Observation("manifest", file, line_of(key, value[:30]), f"{key}: {short(value, 200)}")
    needs = about.get("dependencies")
    for need in needs if isinstance(needs, list | dict) else ():
        if isinstance(need, str) and (library := _LIBRARIES.match(need)):
            quoted = next((spelt for spelt in (f'"{need}"', f"'{need}'") if spelt in text), f"{need} =")
            yield Observation("manifest", file, line_of(quoted), DEPENDS_ON + library[0])
    for command, target in _table(about, "bin" if file.endswith(".json") else "scripts").items():
        if isinstance(target, str):
            yield Observation("command", file, line_of(command, target), f"{short(command)} runs {short(target)}")


def _fixtures(names: list[str]) -> Iterator[Observation]:
    """By name alone: what they hold may be private."""
    data = sorted(name for name in names if FIXTURE.search(name) and not name.endswith(CODE))
    for folder, count in Counter(map(posixpath.dirname, data)).most_common(20):
        inside = [name for name in data if posixpath.dirname(name) == folder]
        listing = some([posixpath.basename(name) for name in inside], 2)
        yield Observation("fixture", inside[0], 1, f"{plural(count, 'data file')} in this folder: {listing}")
