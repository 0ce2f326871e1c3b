"""JSON values as they were typed: their text, their bytes, their hash and when two are the same."""

import hashlib
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any
KeyPath: TypeAlias = tuple[str | int, ...]


class Numeral(float):
    """A number that keeps its spelling, so that `1.10` is both the value 1.1 and the text "1.10"."""

    __slots__ = ("text",)
    text: str


def numeral(text: str) -> float:
    """The number for a JSON literal with a fraction or an exponent."""
    value = float(text)
    if repr(value) == text:
        return value
    spelt = Numeral(value)
    spelt.text = text
    return spelt


def _spelling(value: object) -> msgspec.Raw:
    if isinstance(value, Numeral):
        return msgspec.Raw(value.text)
    raise NotImplementedError(f"{type(value).__name__} is not a JSON value")


encode = msgspec.json.Encoder(enc_hook=_spelling).encode
encode_sorted = msgspec.json.Encoder(enc_hook=_spelling, order="deterministic").encode


def digest(*values: Json) -> str:
    """A short hash that the order of keys does not change."""
    return hashlib.sha256(encode_sorted(values)).hexdigest()[:16]


def as_text(value: Json) -> str:
    """Text as it is, and anything else as JSON on one line."""
    return value if isinstance(value, str) else msgspec.json.format(encode(value), indent=0).decode()


def normal(text: str) -> str:
    """Text without the differences that nobody can see: outer space, line ends and composed accents."""
    return unicodedata.normalize("NFC", text.strip().replace("\r\n", "\n"))


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def same(a: Json, b: Json) -> bool:
    """Equality of structured values: numbers by value, `true` never 1, no surplus keys."""
    if isinstance(a, dict):
        return isinstance(b, dict) and a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
    if isinstance(a, list):
        return isinstance(b, list) and len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, str):
        return isinstance(b, str) and normal(a) == normal(b)
    return bool(a == b) and is_number(a) == is_number(b)


def leaves(value: Json, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Json]]:
    """Every scalar and empty container in a value, with the keys that lead to it."""
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def map_leaves(value: Json, change: Callable[[Json], Json]) -> Json:
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, change) for item in value]
    return change(value)


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
