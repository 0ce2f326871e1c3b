"""The one check that a stored file is in a format that this release knows."""

import msgspec

from casewatch.core.errors import Problem, UsageError


class NewerFormat(UsageError):
    pass


class _Versioned(msgspec.Struct):
    version: object = None
    schema: object = None  # as results.json calls it


def check_version(found: object, newest: int, name: str, line: int | None = None) -> None:
    """`found` is the version, or JSON that holds it. It is read first, since a newer format may have any shape."""
    if isinstance(found, bytes | str):
        head = msgspec.json.decode(found, type=_Versioned)
        found = head.version or head.schema
    if isinstance(found, int) and found > newest:
        raise NewerFormat(Problem("was written by a newer casewatch; upgrade", name, line))
