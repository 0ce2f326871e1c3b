"""What a function returned or raised, in a form that can be sent."""

from __future__ import annotations

import os

from .loading import HOOKS, ROOT, WORKER, is_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OURS = (WORKER, HOOKS, "<")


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

    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_OURS)]
    frames = [f for f in frames if is_own(f.filename)] or frames
    said, cause = (f"{type(one).__name__}: {one}" for one in (error, root_cause(error)))
    places = [f"at {f.filename.removeprefix(ROOT + os.sep)}:{f.lineno} in {f.name}" for f in frames[::-1][:3]]
    return "\n  ".join([said, *[f"caused by {cause}"] * (cause != said), *places])
