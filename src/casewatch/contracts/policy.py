"""A contract's policy: the first rule whose condition is met decides."""

from collections.abc import Iterator, Sequence

from casewatch.contracts.decision import PolicyStep, format_value, rule_in_words, signal_in_words
from casewatch.contracts.evidence import Evidence, difference, why_missing
from casewatch.contracts.model import STATUS, Condition, Contract, PolicyRule, Signal, SignalCondition
from casewatch.contracts.parsing import policy_rules
from casewatch.core.results import worst
from casewatch.core.rules import Metric, Operator, holds
from casewatch.core.values import Json, as_text, dotted

_OPPOSITE: dict[Operator, Operator] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class _Unknown(Exception):
    """The data that a condition needs is not there."""


def apply_policy(contract: Contract, environment: str, evidence: Evidence) -> Iterator[PolicyStep]:
    if contract.policy is None:
        return
    for path, rule in policy_rules(contract):
        if path[1] == "rules" or path[2] == environment:
            step = _try(dotted(path), rule, contract, evidence)
            yield step
            if step.result == "matched":
                return
    if (own := contract.policy.environments.get(environment)) and own.default:
        explanation = f"no policy rule matched, and the default in {environment} is {own.default}"
        yield PolicyStep(f"policy.environments.{environment}.default", "matched", STATUS[own.default], explanation)


def _try(place: str, rule: PolicyRule, contract: Contract, evidence: Evidence) -> PolicyStep:
    status = STATUS[rule.then.action]
    if rule.when.eval:
        try:
            matched, seen = _metric_matches(rule.when.eval, evidence, permits=status == "PASS")
        except _Unknown as gap:
            # The later rules are still tried, so that a gap cannot stand in the way of a block.
            if status == "PASS":
                status = worst((STATUS[contract.on_violation.action], "REQUIRES_APPROVAL"))
            return PolicyStep(place, "unknown", status, f"cannot tell whether {rule_in_words(rule.when.eval)}: {gap}")
        words = f"{rule_in_words(rule.when.eval)}, with {seen}"
    else:
        wanted = rule.when.signal or SignalCondition()
        matched, words = _signal_matches(wanted, evidence.signals), signal_in_words(wanted)
    if not matched:
        return PolicyStep(place, "no match", "PASS", words)
    reason = rule.then.reason
    return PolicyStep(place, "matched", status, f"{reason} ({words})" if reason else words, reason)


def _metric_matches(condition: Condition, evidence: Evidence, permits: bool) -> tuple[bool, str]:
    """A rule that permits needs every result to match, and one that restricts needs any: no file hides another."""
    names = {result.eval_name for result in evidence.results if condition.metric in (*result.metrics, *result.absent)}
    gaps = [] if names else [why_missing(condition.metric, evidence.results)]
    seen = []
    for result in (result for result in evidence.results if result.eval_name in names):
        if (actual := result.metrics.get(condition.metric)) is None:
            gaps.append(why_missing(condition.metric, [result]))
            continue
        words = f"{result.eval_name} at {format_value(actual)}"
        if cause := evidence.why_unfit(condition, result):
            gaps.append(cause)
        references = evidence.references(condition, result)
        if not references and not evidence.first_run:
            gaps.append(evidence.why_no_reference(condition, result))
        for reference in references:
            if condition.operator not in ("==", "!=") and difference(actual, reference) is None:
                gaps.append(f"{format_value(actual)} and {format_value(reference)} are not both numbers")
            elif _triggers(actual, condition, reference, permits) != permits:
                return not permits, words + f" against {format_value(reference)}" * (condition.baseline != "fixed")
        seen.append(words)
    if gaps:
        raise _Unknown(gaps[0])
    return permits, ", ".join(seen)


def _triggers(actual: Metric, condition: Condition, reference: Metric, permits: bool) -> bool:
    if permits:
        return holds(actual, condition.operator, reference, condition.tolerance)
    # The tolerance is on the release's side: `<` with 0.05 restricts a fall of more than 0.05.
    return not holds(actual, _OPPOSITE[condition.operator], reference, condition.tolerance)


def _signal_matches(wanted: SignalCondition, signals: Sequence[Signal]) -> bool:
    chosen = [one for one in signals if wanted.type in (None, one.type) and wanted.name in (None, one.name)]
    if wanted.operator is None:
        return bool(chosen)
    return any(_compares(_value(signal, wanted.field), wanted.operator, wanted.value) for signal in chosen)


def _value(signal: Signal, field: str | None) -> Json:
    if field is None:
        return signal.value
    if isinstance(signal.value, dict) and field in signal.value:
        return signal.value[field]
    return signal.metadata.get(field)


def _compares(value: Json, operator: Operator, wanted: Metric | None) -> bool:
    if value is None:
        return False
    if isinstance(value, str) and operator not in ("==", "!="):
        try:
            value = float(value)  # metadata holds only text
        except ValueError:
            return False
    elif isinstance(value, str) or isinstance(wanted, str):
        value, wanted = (format_value(side) if isinstance(side, float) else as_text(side) for side in (value, wanted))
    return holds(value, operator, wanted)
