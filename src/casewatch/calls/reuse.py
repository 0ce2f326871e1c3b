"""Which stored replies a run may use, and equal requests in flight, which share one call."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import msgspec

from casewatch.calls.cache import Cache
from casewatch.core.redaction import notice
from casewatch.core.values import Json, encode
from casewatch.systems import CallError, NotCalled


class Dated(Protocol):
    @property
    def at(self) -> float: ...


T = TypeVar("T", bound=Dated)
R = TypeVar("R")


def make_key(*parts: Json) -> str:
    notice(data := encode(parts))  # a made-up key in a case's input must not keep its reply out of the cache
    return hashlib.blake2b(data, digest_size=20).hexdigest()


class Replies:
    def __init__(self, cache: Cache, fresh: bool) -> None:
        self._cache, self._fresh = cache, fresh
        self._began = time.time()
        self._renewed: set[str] = set()  # keys that this fresh run has already overwritten
        self.in_flight: dict[str, asyncio.Future[Any]] = {}  # each gives a reply, or a CallError

    def find(self, key: str, decoder: msgspec.json.Decoder[T], days: float, since: float = 0) -> T | str | None:
        """The stored reply; or why it may not be used; or None if there is none."""
        if self._fresh and key not in self._renewed:
            return "--fresh reads nothing from the cache"
        if not (data := self._cache.get(key)):
            return None
        try:
            stored = decoder.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            self._cache.ignore_entry()
            return None
        if stored.at < since and key not in self._renewed:
            return "its reply is from before the last fresh run"
        if -86400 < time.time() - stored.at <= days * 86400 or key in self._renewed:
            return stored
        return f"its reply is older than `cache_days` ({days:g})"

    def note_renewed(self, suite: str, case: str) -> None:
        """A fresh run asks only some trials of a case. The old replies of the others must not be mixed with them."""
        if self._fresh:
            self._cache.put(f"renewed {make_key(suite, case)}", b"%.3f" % (self._began - 0.001), cheap=True)

    def last_renewed(self, suite: str, case: str, trial: int) -> float:
        with suppress(ValueError):
            return float(self._cache.get(f"renewed {make_key(suite, case)}") or 0) if trial else 0
        return 0

    def note_sent(self, key: str) -> None:
        """Whatever a fresh call brings, the old reply must not turn the next plain run green."""
        if self._fresh:
            self._cache.drop(key)

    def store(self, key: str, reply: Dated, cheap: bool = False) -> None:
        self._cache.put(key, encode(reply), cheap)
        if self._fresh:
            self._renewed.add(key)

    async def share(self, key: str, call: Callable[[], Awaitable[R]]) -> R:
        """Make a call, and leave its outcome in `in_flight` for equal requests to wait on."""
        outcome: R | CallError = NotCalled("the run was stopped")
        self.in_flight[key] = future = asyncio.get_running_loop().create_future()
        try:
            outcome = reply = await call()
            return reply
        except CallError as error:
            outcome = error
            raise
        finally:
            self.in_flight.pop(key, None)
            future.set_result(outcome)
