"""JSON to values, strictly: no repeated key, no NaN, and numbers keep their spelling."""

import json
import re
from contextlib import suppress
from typing import NoReturn

from casewatch.core import limits
from casewatch.core.values import Json, encode, numeral
from casewatch.formats.yaml_text import nesting

_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


class RepeatedKey(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f'"{key}" is given twice')
        self.key = key


def _mapping(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise RepeatedKey(key)
            seen.add(key)
    return mapping


def _constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


_decode = json.JSONDecoder(object_pairs_hook=_mapping, parse_float=numeral, parse_constant=_constant).decode


def parse_json(text: str) -> Json:
    """Raises ValueError with the cause."""
    try:
        value = _decode(text)
        too_deep = text.count("[") + text.count("{") > limits.NESTING and nesting(value) > limits.NESTING
    except RecursionError:
        too_deep = True
    if too_deep:
        raise ValueError(f"nested deeper than the limit of {limits.NESTING} levels")
    if "\\ud" in text or "\\uD" in text:
        try:
            encode(value)
        except UnicodeEncodeError:
            raise ValueError("holds half of a surrogate pair, which is not text") from None
    return value


def mend_escapes(text: str) -> str:
    """JSON with U+FFFD for each half of a surrogate pair, as is left where a system has cut an emoji in two."""
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _ESCAPE.sub(lambda found: "\\ufffd" if found[1] else found[0], text)


def decode_reply(data: bytes) -> str:
    """UTF-8, in which half of a surrogate pair is U+FFFD. Raises UnicodeDecodeError for any other fault."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("utf-8-sig", "surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def mend_body(data: bytes) -> bytes:
    """A JSON reply without halves of surrogate pairs, whether they were escaped or not."""
    may_have_some = b"\\ud" in data or b"\\uD" in data or b"\xed" in data
    return mend_escapes(decode_reply(data)).encode() if may_have_some else data


def json_or_text(text: str) -> Json:
    """Text, unless it is a JSON list or object."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return parse_json(text)
    return text
