"""The verdict on one suite, as the reasons why it is not green."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from casewatch.core.model import Gate, Suite
from casewatch.core.results import Reason, Result, Scope, Status
from casewatch.core.rules import Operator, holds
from casewatch.core.words import percent, plural, some
from casewatch.gate.scores import compute_metrics, tag_metric

Metrics = dict[str, float]


class References(NamedTuple):
    """What relative rules compare with."""

    passed_before: frozenset[str] | None = None  # the unedited cases that pass in a binding baseline
    main: Metrics | None = None  # the baseline's
    previous: Metrics | None = None  # the last complete run's


class _Rule(NamedTuple):
    code: str
    metric: str
    operator: Operator
    limit: float


def _rules(gate: Gate) -> Iterator[_Rule]:
    yield _Rule("below_threshold", "score", ">=", gate.minimum)
    yield from (_Rule("tag_below_minimum", tag_metric(tag), ">=", limit) for tag, limit in gate.tags.items())
    yield from (_Rule("metric_below_minimum", name, ">=", limit) for name, limit in gate.metrics.items())
    if gate.max_newly_failing is not None:
        yield _Rule("newly_failing", " newly failing", "<=", gate.max_newly_failing)


def apply_gate(
    suite: Suite, results: Sequence[Result], metrics: Metrics, scope: Scope, references: References
) -> list[Reason]:
    """`metrics` are those of the gated `results`."""
    gated = [result for result in results if not result.draft]
    if scope == "filtered":  # a plain test run
        reasons = [_failed(suite, "case_failed", "case", results)]
        return [*filter(None, reasons), *_errors(suite, results, allowed=0)]
    reasons = [_failed(suite, "critical_failed", "critical case", [result for result in gated if result.critical])]
    errors = _errors(suite, gated, suite.gate.max_errors)
    if scope == "shard" or not gated:
        return [*filter(None, reasons), *errors]
    broken = _broken(suite, gated, metrics, references, errors_as_passes=False)
    if any(result.unjudged for result in gated):
        certain = _broken(
            suite, gated, compute_metrics(gated, errors_as_passes=True), references, errors_as_passes=True
        )
        doubtful = [reason for key, reason in broken.items() if key not in certain and reason.status != "PASS"]
        if doubtful and not errors:
            message = f"errors decide the outcome: with each counted as a failure, {doubtful[0].message}"
            errors = [Reason("errors_decide", suite.name, message, "ERROR"), *_errors(suite, gated, allowed=0)]
        broken = {key: reason for key, reason in broken.items() if key in certain}
    if suite.gate.max_newly_failing is not None and references.passed_before is None:
        message = "`max_newly_failing` needs a baseline, and there is none; make one with: casewatch accept"
        errors.append(Reason("no_baseline", suite.name, message, "ERROR"))
    return [*filter(None, reasons), *broken.values(), *errors]


def _failed(suite: Suite, code: str, noun: str, results: Sequence[Result]) -> Reason | None:
    failed = [result.id + (" (flaky)" if result.flaky else "") for result in results if result.status == "fail"]
    return Reason(code, suite.name, f"{plural(len(failed), noun)} failed: {some(failed)}", "BLOCK") if failed else None


def _errors(suite: Suite, results: Sequence[Result], allowed: int) -> list[Reason]:
    reasons = []
    causes = Counter(result.error for result in results if not result.ran)
    for cause, count in causes.most_common(3):
        reasons.append(Reason("not_run", suite.name, f"{plural(count, 'case')} not run: {cause}", "ERROR"))
    errored = [result for result in results if result.error and result.ran]
    if critical := [result.id for result in errored if result.critical]:
        message = f"{plural(len(critical), 'critical case')} could not be judged: {some(critical)}"
        reasons.append(Reason("critical_error", suite.name, message, "ERROR"))
    if len(errored) > allowed and len(errored) > len(critical):
        limit = f", and `max_errors` is {allowed}" if allowed else ""
        message = f"{plural(len(errored), 'case')} could not be judged{limit}: {some([r.id for r in errored])}"
        reasons.append(Reason("too_many_errors", suite.name, message, "ERROR"))
    return reasons


def _broken(
    suite: Suite, gated: Sequence[Result], metrics: Metrics, references: References, errors_as_passes: bool
) -> dict[object, Reason]:
    """The rules that these metrics break, each under a key that is the same however errors are counted."""
    lost = ("fail",) if errors_as_passes else ("fail", "error")
    newly = [result.id for result in gated if result.status in lost and result.id in (references.passed_before or ())]
    known = metrics | {" newly failing": len(newly)}
    broken: dict[object, Reason] = {
        rule: Reason(rule.code, suite.name, _in_words(rule, known, suite, newly), "BLOCK")
        for rule in _rules(suite.gate)
        if not holds(known.get(rule.metric), rule.operator, rule.limit)
    }
    if suite.contract:
        from casewatch.contracts.in_gate import judge_suite

        findings = judge_suite(suite.contract, suite.name, metrics, references.previous, references.main)
        seen: Counter[Status] = Counter()
        for status, message in findings:
            seen[status] += 1
            broken[status, seen[status]] = Reason("contract", suite.name, message, status, suite.gate.contract)
    return broken


def _in_words(rule: _Rule, metrics: Metrics, suite: Suite, newly: list[str]) -> str:
    if rule.code == "newly_failing":
        return f"{plural(len(newly), 'case')} newly failing, and `max_newly_failing` is {rule.limit}: {some(newly)}"
    actual = metrics.get(rule.metric, 0.0)
    if rule.code == "metric_below_minimum":
        return f"{rule.metric} is {actual:.6g}, under its minimum of {rule.limit:g}"
    shown = percent(actual) if percent(actual) != percent(rule.limit) else f"{actual:.4%}"
    if rule.code == "tag_below_minimum":
        return f'the tag "{rule.metric.partition(".")[2]}" scores {shown}, under its minimum of {percent(rule.limit)}'
    if suite.gate.threshold is None:
        return f"the score is {shown}; with no threshold every case must pass (to set one: casewatch ratchet --apply)"
    return f"the score is {shown}, under the threshold of {percent(rule.limit)}"
