"""The results that a contract is applied to, and each one's counterpart in a baseline."""

from collections.abc import Sequence
from typing import NamedTuple

from casewatch.contracts.model import Condition, EvalResult, Signal
from casewatch.core.errors import UsageError, suggest
from casewatch.core.rules import Metric
from casewatch.core.values import is_number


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
        earlier = [other for other in self._baseline(rule) if other.eval_name == result.eval_name]
        peers = self.named(result.eval_name)
        if len(earlier) == len(peers):  # shards pair up in order; otherwise a result must match them all
            earlier = [other for other, peer in zip(earlier, peers, strict=True) if peer is result]
        return [other.metrics[rule.metric] for other in earlier if rule.metric in other.metrics]

    def why_no_reference(self, rule: Condition, result: EvalResult) -> str:
        names = {other.eval_name for other in self._baseline(rule)}
        if not names:
            return f'there is no "{rule.baseline}" baseline to compare with'
        lacking = f'metric "{rule.metric}"' if result.eval_name in names else f'eval "{result.eval_name}"'
        return f'the "{rule.baseline}" baseline has no {lacking} to compare with'

    def _baseline(self, rule: Condition) -> Sequence[EvalResult]:
        return self.main if rule.baseline == "main" else self.previous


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
