"""JSON to values, strictly: no repeated key, no NaN, and numbers keep their spelling."""

import json
from contextlib import suppress
from typing import NoReturn

from casewatch.core import limits
from casewatch.core.values import Json, encode, numeral
from casewatch.formats.yaml_text import nesting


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


def json_or_text(text: str) -> Json:
    """Text, unless it is a JSON list or object."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return parse_json(text)
    return text
