"""Whether an embedding model has moved. Its numbers cannot be hashed, since their last digits differ between calls."""

import base64
import struct
from contextlib import suppress

import msgspec

from casewatch.core.values import Json

_SIGNS = 12  # another model agrees on all of these once in thousands; with more, noise would too often flip one


def read_direction(body: bytes) -> str:
    """The signs of the first numbers of a reply's first vector, in any protocol."""
    with suppress(ValueError, LookupError, TypeError, struct.error, msgspec.DecodeError):
        return "".join("-" if number < 0 else "+" for number in _find_vector(msgspec.json.decode(body))[:_SIGNS])
    return ""


def _find_vector(value: Json) -> list[float]:
    if isinstance(value, str):
        return [number for (number,) in struct.iter_unpack("<f", base64.b64decode(value))]
    if isinstance(value, dict):
        inner = [value[name] for name in ("data", "embeddings", "embedding", "values") if name in value]
        return _find_vector(inner[0])
    return list(value) if isinstance(value[0], int | float) else _find_vector(value[0])
