"""The results that a contract is applied to, and each one's counterpart in a baseline."""

from collections.abc import Sequence
from typing import NamedTuple

from casewatch.contracts.cells import same_unit
from casewatch.contracts.model import Condition, EvalResult, Signal
from casewatch.core.errors import UsageError, suggest
from casewatch.core.rules import Metric, holds
from casewatch.core.values import is_number
from casewatch.core.words import plural


class Evidence(NamedTuple):
    results: Sequence[EvalResult]
    previous: Sequence[EvalResult] = ()
    main: Sequence[EvalResult] = ()
    signals: Sequence[Signal] = ()
    first_run: bool = False  # a relative rule with nothing to compare against is met

    def named(self, eval_name: str) -> list[EvalResult]:
        return [result for result in self.results if result.eval_name == eval_name]

    def references(self, rule: Condition, result: EvalResult) -> list[Metric]:
        """What `result` is compared with: the threshold, or the baseline's values, of which there may be none."""
        if rule.baseline == "fixed":
            return [] if rule.threshold is None else [rule.threshold]
        return [other.metrics[rule.metric] for other in self._counterparts(rule, result)]

    def why_unfit(self, rule: Condition, result: EvalResult) -> str | None:
        """Why comparing the metric proves nothing, though it has a value."""
        if cause := _why_unsound(rule, result):
            return cause
        actual, unit = result.metrics.get(rule.metric), result.units.get(rule.metric, "")
        if rule.baseline == "fixed":
            limit = rule.threshold
            if unit != "%" or not isinstance(actual, int | float) or limit is None or not 0 < limit <= 1:
                return None
            if holds(actual, rule.operator, limit) == holds(actual / 100, rule.operator, limit):
                return None
            fix = f"for {limit * 100:g}% write {limit * 100:g}"
            return f"the values are percentages, and {limit:g} looks like a share; {fix}"
        for other in self._counterparts(rule, result):
            if cause := _why_unsound(rule, other):
                return f"in the baseline, {cause}"
            before = other.units.get(rule.metric, "")
            if actual and other.metrics[rule.metric] and not same_unit(unit, before):
                return f"its unit is {unit or 'none'}, and the baseline's is {before or 'none'}"
        return None

    def _counterparts(self, rule: Condition, result: EvalResult) -> list[EvalResult]:
        earlier = [other for other in self._baseline(rule) if other.eval_name == result.eval_name]
        peers = self.named(result.eval_name)
        if len(earlier) == len(peers):  # shards pair up in order; otherwise a result must match them all
            earlier = [other for other, peer in zip(earlier, peers, strict=True) if peer is result]
        return [other for other in earlier if rule.metric in other.metrics]

    def why_no_reference(self, rule: Condition, result: EvalResult) -> str:
        names = {other.eval_name for other in self._baseline(rule)}
        if not names:
            return f'there is no "{rule.baseline}" baseline to compare with'
        lacking = f'metric "{rule.metric}"' if result.eval_name in names else f'eval "{result.eval_name}"'
        return f'the "{rule.baseline}" baseline has no {lacking} to compare with'

    def _baseline(self, rule: Condition) -> Sequence[EvalResult]:
        return self.main if rule.baseline == "main" else self.previous


def _why_unsound(rule: Condition, result: EvalResult) -> str | None:
    if flaw := result.flaws.get(rule.metric):
        return flaw
    if (gap := result.gaps.get(rule.metric)) and not rule.allow_missing_values:
        return f"{gap}; if that is meant, give the rule `allow_missing_values: true`"
    return None


def describe_gap(rows: int, missing: int, errored: int = 0) -> str | None:
    """Why a mean or a rate over the other rows does not describe the run."""
    if errored:
        return f"it leaves out {plural(errored, 'row')} that ended in an error"
    return f"{missing:,} of {rows:,} rows have no value for it" if missing * 2 > rows else None


def refuse_doubts(results: Sequence[EvalResult]) -> None:
    if doubts := dict.fromkeys(result.doubt for result in results if result.doubt):
        raise UsageError(*doubts)


def why_missing(metric: str, results: Sequence[EvalResult]) -> str:
    for result in results:
        if cause := result.absent.get(metric) or result.empty:
            return f'"{metric}" is missing: {cause}'
    return f'"{metric}" is missing{suggest(metric, (name for result in results for name in result.metrics))}'


def difference(actual: Metric | None, reference: Metric | None) -> float | None:
    if actual is None or reference is None or not (is_number(actual) and is_number(reference)):
        return None
    return float(actual) - float(reference)
