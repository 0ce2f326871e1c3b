"""What a run asked of each role: calls, tokens and money."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from casewatch.core.model import Reply
from casewatch.core.redaction import redact
from casewatch.core.results import Role, Usage


def plus(one: float | None, other: float | None) -> float | None:
    """A sum with an unknown part is unknown."""
    return None if one is None or other is None else round(one + other, 12)


class Meter:
    def __init__(self) -> None:
        self.calls = self.cached = self.input_tokens = self.output_tokens = 0
        self.cost: float | None = 0.0
        self.saved: float | None = 0.0
        self.oldest: float | None = None
        self.models: set[str | None] = set()

    def count_paid(self, reply: Reply) -> None:
        self.input_tokens += reply.input_tokens or 0
        self.output_tokens += reply.output_tokens or 0
        self.cost = plus(self.cost, reply.cost)

    def count_reused(self, reply: Reply) -> None:
        self.cached += 1
        self.saved = plus(self.saved, reply.cost)
        self.oldest = min(self.oldest or reply.at, reply.at)

    def read(self, name: str, fingerprint: str | None = None, recorded: str | None = None) -> Usage:
        counts = {key: value for key, value in vars(self).items() if key != "models"}
        served = redact(", ".join(sorted(filter(None, self.models)))) or None
        return Usage(name=redact(name), fingerprint=fingerprint, model=served, recorded=recorded, **counts)


def add_usage(one: Usage, other: Usage) -> Usage:
    """`one`, with the calls of `other` added."""
    return replace(
        one,
        model=one.model or other.model,
        calls=one.calls + other.calls,
        cached=one.cached + other.cached,
        input_tokens=one.input_tokens + other.input_tokens,
        output_tokens=one.output_tokens + other.output_tokens,
        cost=plus(one.cost, other.cost),
        saved=plus(one.saved, other.saved),
        oldest=min(filter(None, (one.oldest, other.oldest)), default=None),
    )


def sum_by_role(parts: Iterable[Mapping[Role, Usage]]) -> dict[Role, Usage]:
    total: dict[Role, Usage] = {}
    for part in parts:
        total |= {role: add_usage(total[role], usage) if role in total else usage for role, usage in part.items()}
    return total
