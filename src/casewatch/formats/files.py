"""Reading a file as text, and writing one so that nobody sees half of it."""

import io
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from casewatch import limits
from casewatch.errors import Problem, UsageError


def too_large(name: str, limit: int) -> UsageError:
    return UsageError(Problem(f"larger than the limit of {limit // limits.MIB} MiB", name))


def read_bytes(path: str | Path, name: str | None = None, limit: int = limits.DOCUMENT_BYTES) -> bytes:
    """`name` is how messages call the file."""
    try:
        with open(path, "rb", buffering=0) as file:
            facts = os.fstat(file.fileno())
            if facts.st_size <= limit:
                # A pipe or a device has no size, and may have no end.
                data = file.readall() if stat.S_ISREG(facts.st_mode) else io.BufferedReader(file).read(limit + 1)
                if len(data) <= limit:
                    return data
            raise too_large(name or str(path), limit)
    except OSError as error:
        raise UsageError(Problem(f"cannot be read: {error.strerror}", name or str(path))) from None


def not_utf8(name: str, line: int | None = None) -> UsageError:
    return UsageError(Problem('not UTF-8 text; save it with the encoding UTF-8 (in Excel, "CSV UTF-8")', name, line))


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(name, data.count(b"\n", 0, error.start) + 1) from None


def read_text(path: str | Path, name: str | None = None, limit: int = limits.DOCUMENT_BYTES) -> str:
    return decode(read_bytes(path, name, limit), name or str(path))


def write_whole(path: Path, content: str | bytes | Iterable[str | bytes]) -> None:
    """Replace a file in one step, so that a full disk or a kill leaves the old one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            for part in [content] if isinstance(content, str | bytes) else content:
                file.write(part.encode() if isinstance(part, str) else part)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
