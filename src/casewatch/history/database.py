"""The database file: creating it, waiting for its lock, and telling damage from other faults."""

import os
import re
import time
from pathlib import Path
from typing import Any, TypeAlias

import duckdb

from casewatch.errors import UsageError

Connection: TypeAlias = duckdb.DuckDBPyConnection

VERSION = 1
FILE = "history.duckdb"
SHOWN = f"reports/{FILE}"
TABLES = ("runs", "suites", "results", "checks")
_CONFIG: dict[str, Any] = {
    "storage_compatibility_version": "v1.0.0",  # so that people's own DuckDB 1.x opens it
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_LOCKED = re.compile(r"set lock|another process|already open|different configuration", re.IGNORECASE)
_DAMAGED = re.compile(
    r"not a valid DuckDB|corrupt|checksum|serializ|read (all|enough) bytes|replaying WAL|WAL file", re.IGNORECASE
)


def literal(value: object) -> str:
    """A value as SQL. Bound parameters would have DuckDB import pandas and numpy, which takes longer than a run."""
    if isinstance(value, str):
        quoted = "'" + value.replace("'", "''") + "'"
        return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in value else quoted
    return "NULL" if value is None else repr(value)


def iso(column: str) -> str:
    return f"strftime({column}, '%Y-%m-%dT%H:%M:%SZ')"


def cause_of(error: duckdb.Error, path: Path) -> str:
    """DuckDB's first line, without the folder, whose name could pass for a diagnosis."""
    return str(error).replace(os.path.join(path.parent, ""), "").splitlines()[0]


def is_locked(error: duckdb.Error, path: Path) -> bool:
    return bool(_LOCKED.search(cause_of(error, path)))


def connect(path: Path, patience: float, must_write: bool) -> tuple[Connection, bool]:
    """The connection, and whether it may write. `patience` is the seconds to wait for a lock."""
    if not path.exists():
        _create(path)
    deadline, read_only = time.monotonic() + patience, False
    while True:
        try:
            connection = duckdb.connect(path, read_only=read_only, config=_CONFIG)
            break
        except duckdb.Error as error:
            if not is_locked(error, path):
                raise
            if time.monotonic() > deadline:
                raise UsageError(f"{SHOWN} is open in another program") from None
            read_only = not (read_only or must_write)  # readers can share it
            time.sleep(0.02)
    try:
        if connection.execute("SELECT max(version) FROM meta").fetchall()[0][0] > VERSION:
            raise UsageError(f"{SHOWN} was written by a newer casewatch")
    except BaseException:
        connection.close()
        raise
    return connection, not read_only


def _create(path: Path) -> None:
    """Under another name first, so that a kill never leaves a database without its tables."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with duckdb.connect(draft, config=_CONFIG) as connection:
            # Closing would also checkpoint, but keeps quiet about a full disk.
            connection.execute(f"BEGIN; {Path(__file__).with_name('tables.sql').read_text()} COMMIT; CHECKPOINT;")
        try:
            os.link(draft, path)  # unlike a rename, this cannot replace one that another run has just made
        except OSError:
            if not path.exists():
                draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
        Path(f"{draft}.wal").unlink(missing_ok=True)


def set_damaged_aside(path: Path, error: duckdb.Error) -> str:
    """Gives the note that says so. Raises UsageError where the fault is not damage, and the file stays."""
    cause = cause_of(error, path)
    if not _DAMAGED.search(cause) or "version number" in cause or not path.exists():
        raise UsageError(f"{SHOWN} cannot be used ({cause})") from None
    kept = path.with_name(f"history.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.duckdb")
    for suffix in (".wal", ""):
        if os.path.exists(f"{path}{suffix}"):
            os.rename(f"{path}{suffix}", f"{kept}{suffix}")
    return f"{SHOWN} was damaged ({cause}). It is kept as reports/{kept.name}, and a new history begins."
