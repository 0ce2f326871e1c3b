"""Whether a copy of this process would behave as one that imported the application itself. For Linux."""

from __future__ import annotations

import os
import stat
import sys

from .loading import find_source_files, is_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

# Signs that the application keeps something that must differ between workers, or that a fork would reset.
_WORDS = (
    "CASEWATCH_GATEWAY",
    *("environ.copy(", "**os.environ", "dict(os.environ", "os.environ |"),  # a copy holds the gateway's URL too
    *("random.seed(", "import seed", "Random(", "RandomState(", "default_rng("),
)
_HARMLESS_DEVICES = ("/dev/null", "/dev/random", "/dev/urandom")


def find_obstacle(our_fds: Collection[int], workers: Collection[int] = ()) -> str | None:
    try:
        return _find_running(workers) or _find_shared(our_fds) or _find_remembered()
    except OSError as error:
        return str(error)


def _find_running(workers: Collection[int]) -> str | None:
    if len(os.listdir("/proc/self/task")) > 2:  # the second is ours, and only sleeps
        return "a thread"
    with open(f"/proc/self/task/{os.getpid()}/children") as children:
        return "a child process" if set(map(int, children.read().split())).difference(workers) else None


def _find_shared(our_fds: Collection[int]) -> str | None:
    """Sockets, databases, event loops and CUDA all hold a file open."""
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2 and fd not in our_fds and os.path.lexists(link := f"/proc/self/fd/{fd}"):
            with open(f"/proc/self/fdinfo/{fd}") as file:
                facts = file.read()
            appends = int(facts.partition("flags:")[2].split()[0], 8) & os.O_APPEND
            is_log = appends and stat.S_ISREG(os.fstat(fd).st_mode) and "lock:" not in facts
            if not is_log and os.readlink(link) not in _HARMLESS_DEVICES:
                return f"an open {os.readlink(link)}"
    with open("/proc/self/maps", "rb") as maps:
        if b" rw-s " in maps.read():
            return "shared memory"
    return "a temporary file" if getattr(sys.modules.get("tempfile"), "_name_sequence", None) else None


def _find_remembered() -> str | None:
    gateway = os.environ.get("CASEWATCH_GATEWAY")
    if gateway and sum(gateway in value for value in os.environ.values()) > 1:
        return "a variable made from CASEWATCH_GATEWAY"
    for path in find_source_files().values():
        if path.endswith(".py") and not is_library(path):
            with open(path, encoding="latin-1") as file:
                source = file.read()
            if word := next((word for word in _WORDS if word in source), None):
                return f"{word} in {path}"
    return None
