"""How many calls one endpoint gets, and how often. Both fall on a 429 and grow back as answers come."""

import asyncio
import math
from collections import deque
from time import monotonic

_CUT_EVERY = 1.0  # seconds; a burst of 429s is one signal
_RATE_CUT, _WINDOW_CUT = 0.85, 0.7
_NEAR_LIMIT_FOR = 3.0  # seconds after a cut in which the rate grows by a tenth each second, rather than doubling


class Pace:
    def __init__(self, concurrency: int, per_minute: float | None) -> None:
        self._concurrency, self._ceiling = concurrency, math.inf
        self._window, self._rate = float(concurrency), math.inf
        self._flying = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._turn = asyncio.Lock()
        self._last_start = self._last_cut = self._careful_until = -math.inf
        self._answers: deque[float] = deque(maxlen=10_000)
        self.allow(concurrency, per_minute)

    def allow(self, concurrency: int, per_minute: float | None) -> None:
        """Each suite brings its own concurrency; the lowest rate that any has set holds for the run."""
        self._window *= concurrency / self._concurrency
        self._window, self._concurrency = max(self._window, 1), concurrency
        if per_minute:
            self._ceiling = min(self._ceiling, per_minute / 60)
            self._rate = min(self._rate, self._ceiling)

    @property
    def last_answer(self) -> float:
        return self._answers[-1] if self._answers else -math.inf

    async def enter(self) -> None:
        while self._flying + 1 > self._window:
            self._waiting.append(slot := asyncio.get_running_loop().create_future())
            await slot
        self._flying += 1
        try:
            if self._rate < math.inf:
                async with self._turn:
                    due = self._last_start + 1 / self._rate
                    await asyncio.sleep(due - monotonic())
                    # Timers run a little late; counting from when the call was due keeps the rate.
                    self._last_start = max(due, monotonic() - 0.005)
        except BaseException:
            self.leave()
            raise

    def leave(self) -> None:
        self._flying -= 1
        free = int(self._window) - self._flying
        while free > 0 and self._waiting:
            if not (slot := self._waiting.popleft()).done():
                slot.set_result(None)
                free -= 1

    def answered(self) -> None:
        self._answers.append(now := monotonic())
        self._window = min(self._window + 1 / self._window, self._concurrency)
        self._rate = min(self._rate + (0.1 if now < self._careful_until else 1), self._ceiling)

    def throttled(self) -> None:
        now = monotonic()
        if now - self._last_cut < _CUT_EVERY:
            return
        accepted = sum(moment > now - 1 for moment in self._answers)
        self._window, self._last_cut = max(self._window * _WINDOW_CUT, 1), now
        if not self._answers:  # nothing is known of the limit, and a server that only refuses must be found out soon
            return
        if self._rate > 2 * max(accepted, 1):  # far over: start from what was accepted, and find the limit quickly
            self._rate = max(accepted, 2.0)
        else:
            self._rate, self._careful_until = max(self._rate * _RATE_CUT, 1), now + _NEAR_LIMIT_FOR
        self._rate = min(self._rate, self._ceiling)
