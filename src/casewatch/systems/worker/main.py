"""Calls one function for each line of stdin.

This runs as a script in the application's own interpreter: Python 3.9 or newer, where casewatch need not be
installed. It has a folder to itself, so that none of our modules can hide one of the application's.
"""

from __future__ import annotations

import _thread
import importlib
import importlib.machinery
import importlib.util
import json
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, ModuleType
    from typing import Any

ROOT = os.getcwd()


def is_own(path: str) -> bool:
    """Whether a file is the project's, and not of a library installed inside it."""
    return path.startswith(ROOT) and "-packages" not in path and not path.startswith(sys.base_prefix)


def never_trust_bytecode() -> None:
    """Python misses an edit that keeps a file's size within one second, and we would cache the old code's answer."""
    loader = importlib.machinery.SourceFileLoader
    usual = loader.get_code

    def get_code(self: importlib.machinery.SourceFileLoader, name: str) -> CodeType | None:
        if is_own(self.path):
            return self.source_to_code(self.get_data(self.path), self.path)
        return usual(self, name)

    loader.get_code = get_code  # type: ignore[method-assign, assignment]


def import_file(file: str) -> ModuleType:
    path = os.path.abspath(file)
    folder = os.path.dirname(path)
    in_package = os.path.exists(os.path.join(folder, "__init__.py"))
    sys.path.insert(len(sys.path) if in_package else 1, folder)
    name = os.path.relpath(path)[:-3].replace(os.sep, ".").removeprefix("src.")
    try:  # by its name where it has one, so that relative imports work and it is imported once
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec and spec.origin == path:
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location("casewatch_target", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load(target: str) -> Callable[[Any], Any]:
    sys.path[:] = [ROOT, os.path.join(ROOT, "src"), *(path for path in sys.path if path != os.path.dirname(__file__))]
    place, _, names = target.rpartition(":")
    found: Any = import_file(place) if place.endswith(".py") else importlib.import_module(place)
    for name in names.split("."):
        try:
            found = getattr(found, name)
        except AttributeError as error:
            import difflib

            near = difflib.get_close_matches(name, dir(found), n=1)
            if not near:
                raise
            raise AttributeError(f'{error}; did you mean "{near[0]}"?') from None
    if not callable(found):
        raise TypeError(f"{names} is not a function")
    return found  # type: ignore[no-any-return]


def plain(value: Any) -> Any:
    """Pydantic models, dataclasses, arrays, dates and the like, as JSON."""
    import dataclasses
    import enum

    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, enum.Enum):
        return value.value
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    if type(value).__name__ in ("Decimal", "UUID"):
        return str(value)
    raise TypeError(f"the function returned a {type(value).__name__}, which is neither text nor JSON")


def root_cause(error: BaseException) -> BaseException:
    for _ in range(50):  # causes can form a ring
        cause = error.__cause__ if error.__suppress_context__ else error.__context__
        if cause is None:
            break
        error = cause
    return error


def describe(error: BaseException) -> str:
    """The exception, its root cause, and the innermost frames: the project's own, if it has any."""
    import traceback

    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__ and f.filename[0] != "<"]
    frames = [f for f in frames if is_own(f.filename)] or frames
    said, cause = (f"{type(one).__name__}: {one}" for one in (error, root_cause(error)))
    places = [f"at {f.filename.removeprefix(ROOT + os.sep)}:{f.lineno} in {f.name}" for f in frames[::-1][:3]]
    return "\n  ".join([said, *[f"caused by {cause}"] * (cause != said), *places])


def leave_with_parent(parent: int) -> None:
    """A function that loops for ever must not outlive a casewatch that was killed."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, 9)


def main() -> None:
    # The application's prints and reads must not touch the pipes to casewatch.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        _thread.start_new_thread(leave_with_parent, (os.getppid(),))
    to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=plain).encode

    pid = os.getpid()

    def reply(**message: Any) -> None:
        if os.getpid() != pid:  # the application forked, and a second reply would be taken for the next case's
            os._exit(0)
        replies.write(to_json(message).encode(errors="replace") + b"\n")
        replies.flush()

    limit = int(sys.argv.pop())
    never_trust_bytecode()
    try:
        function = load(sys.argv.pop())
    except BaseException as error:
        reply(error=describe(error))
        return
    reply()
    loop = None
    for line in requests:
        try:
            argument, started = json.loads(line), time.perf_counter()
            value = function(argument)
            if hasattr(value, "__await__"):
                import asyncio

                loop = loop or asyncio.new_event_loop()
                value = loop.run_until_complete(value)
            ms = (time.perf_counter() - started) * 1000
            if value is None:
                raise TypeError("the function returned None")
            text = value if isinstance(value, str) else to_json(value)
            reply(output=text[:limit], ms=round(ms, 3))  # a line this long is refused, so the rest need not be copied
        except BaseException as error:
            reply(error=describe(error))


if __name__ == "__main__":
    main()
