"""What a run asked of each role: calls, tokens and money."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import TypeVar

from msgspec.structs import replace

from casewatch.core.model import Reply, Step
from casewatch.core.redaction import redact
from casewatch.core.results import Usage

Name = TypeVar("Name")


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

    def count_paid(self, reply: Reply | Step) -> None:
        self.input_tokens += reply.input_tokens or 0
        self.output_tokens += reply.output_tokens or 0
        self.cost = plus(self.cost, reply.cost)

    def count_reused(self, cost: float | None, received: float) -> None:
        self.cached += 1
        self.saved = plus(self.saved, cost)
        self.oldest = min(self.oldest or received, received)

    def count_step(self, step: Step) -> None:
        self.models.add(step.served_as)
        if step.cached:
            self.count_reused(step.cost, step.received or 0)
        else:
            self.calls += 1
            self.count_paid(step)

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
        by_model=sum_by_name([one.by_model, other.by_model]),
    )


def sum_by_name(parts: Iterable[Mapping[Name, Usage]]) -> dict[Name, Usage]:
    """The names are of roles, or of models."""
    total: dict[Name, Usage] = {}
    for part in parts:
        total |= {name: add_usage(total[name], usage) if name in total else usage for name, usage in part.items()}
    return total


def sum_models(meters: Mapping[str, Meter]) -> Usage:
    """All the calls that an application made, and those to each model."""
    by_model = {redact(name): meter.read(name) for name, meter in sorted(meters.items())}
    served = ", ".join(filter(None, (usage.model for usage in by_model.values()))) or None
    return replace(reduce(add_usage, by_model.values()), name=", ".join(by_model), model=served, by_model=by_model)
