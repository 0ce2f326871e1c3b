"""A run beside its baseline. Cases match by id."""

from collections.abc import Collection, Sequence
from typing import Literal

from msgspec.structs import replace

from casewatch.core.results import Before, Comparison, Drift, Result, SuiteResult, Usage
from casewatch.core.statistics import mcnemar
from casewatch.gate.scores import tag_metric
from casewatch.storage.baseline import Baseline


def _mark_change(result: Result, baseline: Baseline) -> Result:
    """The result, with how it differs from the baseline. An error is no verdict, so it neither breaks nor mends."""
    if result.draft:
        return result
    entry = baseline.cases.get(result.id)
    change: Literal["newly_failing", "fixed", "new", "edited"] | None = None
    if entry is None:
        return replace(result, change="new", before=None)
    if entry.hash != result.hash:
        change = "edited"
    elif (entry.status, result.status) == ("pass", "fail"):
        change = "newly_failing"
    elif (entry.status, result.status) == ("fail", "pass"):
        change = "fixed"
    differs = entry.status != result.status or (baseline.binding and entry.output != result.output)
    before = Before(entry.status, entry.output) if differs or change else None
    return (
        replace(result, change=change, before=before) if (change, before) != (result.change, result.before) else result
    )


def passed_before(results: Sequence[Result], baseline: Baseline) -> frozenset[str]:
    entries = ((result, baseline.cases.get(result.id)) for result in results)
    return frozenset(result.id for result, old in entries if old and old.status == "pass" and old.hash == result.hash)


def compare_with_baseline(suite: SuiteResult, baseline: Baseline, gated: Collection[str] | None) -> SuiteResult:
    """The suite's results beside a baseline. `gated` are the ids of all its gated cases, if those are known."""
    cases = tuple(_mark_change(result, baseline) for result in suite.cases)
    changed = [result for result in cases if result.change or result.drift]

    def ids(change: str) -> tuple[str, ...]:
        return tuple(result.id for result in changed if result.change == change)

    old = baseline.header
    sides: list[tuple[Literal["system", "grader"], Usage | None, str | None, str | None]] = [
        ("system", suite.system, old.system, old.system_model),
        ("grader", suite.grader, old.grader, old.grader_model),
    ]
    comparison = Comparison(
        baseline=baseline.label,
        binding=baseline.binding,
        score=old.metrics.get("score", 0.0),
        newly_failing=ids("newly_failing"),
        fixed=ids("fixed"),
        new=ids("new"),
        edited=ids("edited"),
        removed=() if gated is None else tuple(sorted(baseline.cases.keys() - gated)),
        p_value=mcnemar(len(ids("newly_failing")), len(ids("fixed"))),
        drift=Drift(**{cause: tuple(r.id for r in changed if r.drift == cause) for cause in Drift.__struct_fields__}),
        changed=tuple(role for role, now, was, _ in sides if now and now.fingerprint != was),
        served={
            role: (was, now.model) for role, now, _, was in sides if now and now.model and was and now.model != was
        },
    )
    whole = gated is not None and len(gated) == suite.total  # a part of a tag cannot be set beside all of it
    tags = {
        name: replace(tag, previous=old.metrics.get(tag_metric(name)) if whole else None)
        for name, tag in suite.tags.items()
    }
    return replace(suite, cases=cases, comparison=comparison, tags=tags)
