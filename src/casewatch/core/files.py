"""Reading a file as text, and writing one so that nobody sees half of it."""

import os
from collections.abc import Iterable
from pathlib import Path

from casewatch.core import limits
from casewatch.core.errors import Problem, UsageError

_CHUNK = 2**16


def too_large(name: str, limit: int) -> UsageError:
    return UsageError(Problem(f"larger than the limit of {limit // limits.MIB} MiB", name))


def read_bytes(path: str | Path, name: str | None = None, limit: int = limits.DOCUMENT_BYTES) -> bytes:
    """`name` is how messages call the file."""
    try:
        # Half the system calls of `open(...).read()`, which tells in a suite of many small files.
        file = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            parts, size = [], 0
            while part := os.read(file, _CHUNK):
                parts.append(part)
                size += len(part)
                if size > limit or (size == _CHUNK and os.fstat(file).st_size > limit):
                    raise too_large(name or str(path), limit)
            return b"".join(parts)
        finally:
            os.close(file)
    except OSError as error:
        raise UsageError(Problem(f"cannot be read: {error.strerror}", name or str(path))) from None


def not_utf8(name: str, line: int | None = None) -> UsageError:
    return UsageError(Problem('not UTF-8 text; save it with the encoding UTF-8 (in Excel, "CSV UTF-8")', name, line))


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise not_utf8(name, data.count(b"\n", 0, error.start) + 1) from None


def read_text(path: str | Path, name: str | None = None, limit: int = limits.DOCUMENT_BYTES) -> str:
    return decode(read_bytes(path, name, limit), name or str(path))


def write_whole(path: Path, content: str | bytes | Iterable[str | bytes]) -> None:
    """Replace a file in one step, so that a full disk or a kill leaves the old one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("wb", buffering=4 * _CHUNK) as file:
            for part in [content] if isinstance(content, str | bytes) else content:
                file.write(part.encode() if isinstance(part, str) else part)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
