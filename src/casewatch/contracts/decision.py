"""What applying a contract yields, and rules and values in words."""

from typing import Literal

from msgspec import Struct

from casewatch.contracts.model import STATUS, Action, Condition, Contract, EvalResult, Rule, Signal, SignalCondition
from casewatch.core.redaction import excerpt
from casewatch.core.results import Status
from casewatch.core.rules import Metric
from casewatch.core.values import Json

WHOLE_EVAL = "*"  # stands for the metric, where the eval itself is missing


class Outcome(Struct, frozen=True):
    """One rule, applied to one result."""

    eval_name: str
    rule: Rule
    action: Action
    met: bool
    explanation: str
    actual: Metric | None = None  # None is missing
    reference: Metric | None = None  # the threshold, or the baseline's value
    delta: float | None = None
    file: str | None = None

    @property
    def status(self) -> Status:
        return "PASS" if self.met else STATUS[self.action]


class PolicyStep(Struct, frozen=True):
    """A policy rule that was tried, or the default. One that lacks its data is `unknown`, and counts as a failure."""

    rule: str  # its path in the contract
    result: Literal["matched", "no match", "unknown"]
    status: Status
    explanation: str
    reason: str | None = None  # the contract's own words, for a rule that matched


class Decision(Struct, frozen=True):
    contract: Contract
    environment: str
    status: Status
    summary: str
    outcomes: tuple[Outcome, ...]
    policy: tuple[PolicyStep, ...]
    results: tuple[EvalResult, ...]
    baselines: tuple[EvalResult, ...]
    signals: tuple[Signal, ...]

    @property
    def violations(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.met]


def format_value(value: Json) -> str:
    # Twelve digits hide a float's noise, and still show why a value a hair short fails.
    return f"{value:.12g}" if isinstance(value, float) else excerpt(value, 60)


def rule_in_words(rule: Condition) -> str:
    reference = format_value(rule.threshold) if rule.baseline == "fixed" else rule.baseline
    tolerance = f" (max_delta {format_value(rule.tolerance)})" if rule.tolerance else ""
    lenience = " (allow_missing_values)" if rule.allow_missing_values else ""
    return f"{rule.metric} {rule.operator} {reference}{tolerance}{lenience}"


def signal_in_words(wanted: SignalCondition) -> str:
    subject = " ".join(filter(None, ("a", wanted.type, "signal", wanted.name and f'"{wanted.name}"')))
    if wanted.operator is None:
        return f"{subject} is present"
    return f"{subject} has {wanted.field or 'value'} {wanted.operator} {format_value(wanted.value)}"
