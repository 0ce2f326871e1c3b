"""What a run asked of one system: calls, tokens and money."""

from dataclasses import dataclass, field

from casewatch.core.model import Reply
from casewatch.core.redaction import redact
from casewatch.core.results import Usage


def plus(one: float | None, other: float | None) -> float | None:
    """A sum with an unknown part is unknown."""
    return None if one is None or other is None else one + other


@dataclass
class Tally:
    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    spent: float | None = 0.0
    saved: float | None = 0.0
    oldest: float | None = None
    models: set[str | None] = field(default_factory=set)

    def paid(self, reply: Reply) -> None:
        self.input_tokens += reply.input_tokens or 0
        self.output_tokens += reply.output_tokens or 0
        self.spent = plus(self.spent, reply.cost)

    def reused(self, reply: Reply) -> None:
        self.cached += 1
        self.saved = plus(self.saved, reply.cost)
        self.oldest = min(self.oldest or reply.at, reply.at)

    def party(self, name: str, fingerprint: str | None, recorded: str | None) -> Usage:
        return Usage(
            name=redact(name),
            fingerprint=fingerprint,
            model=redact(", ".join(sorted(filter(None, self.models)))) or None,
            recorded=recorded,
            calls=self.calls,
            cached=self.cached,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cost=self.spent and round(self.spent, 8),
            saved=self.saved and round(self.saved, 8),
            oldest=self.oldest,
        )
