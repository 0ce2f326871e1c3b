"""Calling the application's function: with a session if it takes one, awaited if async, and joined if it yields."""

from __future__ import annotations

import inspect
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Callable
    from typing import Any

_loops: list[Any] = []


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        try:
            self._names = list(inspect.signature(function).parameters)
        except ValueError:  # written in C
            self._names = ["input"]
        self.takes_session = "session" in self._names

    def answer(self, given: Any, session: str, limit: int) -> tuple[Any, float | None]:
        """What it returned; and, if it yields, when the first text came."""
        value = _finish(self._call_with_session(given, session) if self.takes_session else self._function(given))
        if hasattr(value, "__anext__") or hasattr(value, "__next__"):
            stream = _Stream(limit)
            if hasattr(value, "__anext__"):
                _finish(stream.read(value))
            else:
                all(map(stream.add, value))
            if stream.first_at is None:
                raise TypeError("the function yielded no text")
            return "".join(stream.pieces), stream.first_at
        if value is None:
            raise TypeError("the function returned None")
        return value, None

    def run(self, fixture: Any, session: str) -> None:
        """A setup or a teardown, which may take the fixture, the session, both or neither."""
        if self._names == ["session"]:
            value = self._function(session=session)
        elif self.takes_session:
            value = self._call_with_session(fixture, session)
        else:
            value = self._function(fixture) if self._names else self._function()
        if hasattr(value, "__anext__") or inspect.isgenerator(value):
            raise TypeError("it yields, so none of it has run; move what follows the yield into a `teardown`")
        _finish(value)

    def _call_with_session(self, given: Any, session: str) -> Any:
        return self._function(session, given) if self._names[0] == "session" else self._function(given, session=session)


class _Stream:
    def __init__(self, limit: int) -> None:
        self.pieces: list[str] = []
        self.first_at: float | None = None
        self._room = limit

    def add(self, piece: Any) -> bool:
        """Whether there is room for more. A model's stream has chunks whose text is None."""
        if piece is not None and not isinstance(piece, str):
            raise TypeError(f"the function yielded a {type(piece).__name__}; it should yield pieces of text")
        if piece:
            self.first_at = self.first_at or time.perf_counter()
            self.pieces.append(piece)
            self._room -= len(piece)
        return self._room > 0

    async def read(self, pieces: AsyncIterator[Any]) -> None:
        async for piece in pieces:
            if not self.add(piece):
                return


def _finish(value: Any) -> Any:
    if not hasattr(value, "__await__"):
        return value
    if not _loops:
        _loops.append(_find_loop())
    return _loops[0].run_until_complete(value)


def _find_loop() -> Any:
    """The event loop that the application took at import, since what it made there is bound to it; or a new one."""
    import asyncio
    import contextlib
    import warnings

    with warnings.catch_warnings(), contextlib.suppress(RuntimeError):
        warnings.simplefilter("ignore")
        if not (loop := asyncio.get_event_loop()).is_closed() and not loop.is_running():
            return loop
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop
