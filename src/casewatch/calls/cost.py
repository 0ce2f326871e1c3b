"""What a call cost, and the budget that `--max-cost` sets."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import lru_cache

from casewatch.core.model import Reply
from casewatch.core.settings import Price
from casewatch.core.words import dollars
from casewatch.systems import CallError


def list_price(reply: Reply, asked_for: str | None, endpoint: str | None) -> float | None:
    """By the model as it was served, or else as it was asked for. A system's own figure comes first."""
    if reply.cost is None and reply.input_tokens is not None and reply.output_tokens is not None:
        for model in filter(None, (reply.model, asked_for)):
            cost = _look_up(model, endpoint, reply.input_tokens, reply.cached_tokens, reply.output_tokens)
            if cost is not None:
                return cost
    return reply.cost


def load_prices() -> None:
    """The first look-up is slow. Made among calls in flight, it would count as their latency."""
    _look_up("gpt-4o", None, 0, 0, 0)


_unknown: set[tuple[str, str | None]] = set()


@lru_cache(maxsize=4096)
def _look_up(model: str, endpoint: str | None, sent: int, cached: int, received: int) -> float | None:
    from genai_prices import Usage, calc_price

    for url in (endpoint, None):
        if (model, url) not in _unknown:
            usage = Usage(input_tokens=sent, cache_read_tokens=min(cached, sent), output_tokens=received)
            with suppress(LookupError):
                return float(calc_price(usage, model, provider_api_url=url and f"{url}/api/v1").total_price)
            _unknown.add((model, url))
    return None


def own_price(reply: Reply, price: Price) -> float | None:
    if not price.input and not price.output:
        return 0.0
    if reply.input_tokens is None or reply.output_tokens is None:
        return None
    return (reply.input_tokens * price.input + reply.output_tokens * price.output) / 1e6


class Budget:
    """A call may start only if the budget would hold, were it and all in flight as dear as the dearest so far."""

    def __init__(self, limit: float) -> None:
        self.limit, self.spent = limit, 0.0
        self._dearest: dict[str, float] = {}
        self._flying: list[str] = []
        self._settled = asyncio.Event()
        self._unpriced: str | None = None

    def _fits(self, name: str) -> bool:
        if name not in self._dearest:  # the first call to a system goes alone, to learn its price
            return not self._flying and self.spent < self.limit
        planned = sum(self._dearest.get(other, self.limit) for other in (name, *self._flying))
        return self.spent + planned <= self.limit + 1e-12

    @asynccontextmanager
    async def spending(self, name: str) -> AsyncIterator[None]:
        while self._flying and not self._fits(name):
            self._settled.clear()
            await self._settled.wait()
        if self._unpriced:
            message = f"--max-cost cannot be kept, as the cost of {self._unpriced} is unknown; set its `price`"
            raise CallError(f"{message} in _suite.yaml ({{input: 0, output: 0}} if it is free)", "fatal")
        if not self._fits(name):
            raise CallError(f"the budget of {dollars(self.limit)} (--max-cost) is used up", "fatal")
        self._flying.append(name)
        try:
            yield
        finally:
            self._flying.remove(name)
            self._settled.set()

    def charge(self, name: str, cost: float | None) -> None:
        if cost is None:
            self._unpriced = name
        else:
            self.spent += cost
            self._dearest[name] = max(self._dearest.get(name, 0), cost)
