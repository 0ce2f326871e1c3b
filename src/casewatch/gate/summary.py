"""A suite's results to its scores, comparison and verdict. Local, sharded and Dask runs all end here."""

from collections import Counter
from collections.abc import Sequence

from casewatch.core.model import Suite
from casewatch.core.results import Reason, Result, Scope, SuiteResult, TagScore, Usage, worst
from casewatch.core.statistics import wilson
from casewatch.gate.comparison import compare_with_baseline, passed_before
from casewatch.gate.scores import compute_metrics, tag_metric
from casewatch.gate.verdict import References, judge
from casewatch.storage.baseline import Baseline


def summarize(
    suite: Suite,
    results: Sequence[Result],
    parties: tuple[Usage, Usage | None],
    scope: Scope,
    baseline: Baseline | None = None,
    previous: Baseline | None = None,
    guarded: Sequence[Reason] = (),
) -> tuple[SuiteResult, list[Reason]]:
    """`previous` is the last complete run, and `guarded` is what the guard found."""
    gated = [result for result in results if not result.draft]
    metrics = compute_metrics(gated)
    references = References(
        passed_before(gated, baseline) if baseline else None,
        baseline.header.metrics if baseline else None,
        previous.header.metrics if previous else None,
    )
    reasons = [*judge(suite, results, metrics, scope, references), *guarded]
    totals = Counter(tag for result in gated for tag in result.tags)
    passes = Counter(tag for result in gated if result.status == "pass" for tag in result.tags)
    tags = {}
    for tag, total in sorted(totals.items()):
        score = metrics[tag_metric(tag)]
        tags[tag] = TagScore(score, total, passes[tag], wilson(score, total), suite.gate.tags.get(tag))
    score = metrics.get("score", 0.0)
    summary = SuiteResult(
        name=suite.name,
        status=worst(reason.status for reason in reasons),
        score=score,
        total=len(gated),
        passed=int(metrics.get("passed", 0)),
        failed=int(metrics.get("failed", 0)),
        errors=int(metrics.get("errors", 0)),
        interval=wilson(score, len(gated)),
        threshold=suite.gate.minimum,
        tags=tags,
        metrics=metrics,
        minimums=suite.gate.metrics,
        system=parties[0],
        grader=parties[1],
        cases=tuple(results),
    )
    if shown := baseline or previous:
        summary = compare_with_baseline(summary, shown, {case.id for case in suite.cases if not case.draft})
    return summary, reasons
