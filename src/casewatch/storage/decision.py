"""A run in the terms of EvalGate's decision JSON. Only what the run measured is reported."""

from collections.abc import Iterator

from casewatch.core.results import Run, SuiteResult
from casewatch.core.values import Json
from casewatch.core.words import plural

_RELEASE = {
    "infrastructure_failure": "inconclusive",
    "regression": "block",
    "tradeoff": "policy_review",
    "inconclusive": "inconclusive",
    "experiment": "compare",
    "improvement": "promote",
    "behavioral_change": "evaluate",
}


def decision(run: Run) -> dict[str, Json]:
    kind = _classification(run)
    return {"classification": kind, "releaseDecision": _RELEASE[kind], "evidenceSummary": _evidence(run)}


def _evidence(run: Run) -> dict[str, Json]:
    gated, unjudged = [suite for suite in run.suites if suite.total], "no gated case was judged"
    judged = [suite for suite in gated if suite.total > suite.errors]
    passed = f"{sum(s.passed for s in gated):,} of {plural(sum(s.total for s in gated), 'gated case')} passed"
    scores = [_score(run, suite) for suite in judged]
    slices = [found for suite in judged for found in _slices(run, suite)]
    no_slices = "no case that was run is critical or has a tag with a minimum" if judged else unjudged
    return {
        "quality": _section(passed, scores, unjudged),
        "protectedSlices": _section("critical cases, and tags that have a minimum", slices, no_slices),
        "reliability": _section(
            "cases with no verdict and, where trials were repeated, flaky cases",
            [found for suite in gated for found in _reliability(suite)],
            "no gated case was run",
        ),
        "latency": _section(
            "the system's time to answer; a cached answer counts as it was first timed",
            [
                {"name": f"{suite.name} {name}", "value": suite.metrics[name], "unit": "ms"}
                for suite in gated
                for name in ("latency_p50", "latency_p95")
                if name in suite.metrics
            ],
            "no answer was timed",
        ),
        "cost": _section(
            "tokens as the servers counted them; dollars are estimates, and are left out",
            [found for suite in run.suites for found in _tokens(suite)],
            "no call of this run reported its tokens",
        ),
    }


def _classification(run: Run) -> str:
    if run.status != "PASS":
        return {"BLOCK": "regression", "ERROR": "infrastructure_failure", "REQUIRES_APPROVAL": "tradeoff"}[run.status]
    if run.partial:
        return "inconclusive"
    if run.overrides:
        return "experiment"
    compared = [suite.comparison for suite in run.suites if suite.comparison and suite.comparison.binding]
    gains, losses = any(one.fixed for one in compared), any(one.newly_failing for one in compared)
    if gains:
        return "tradeoff" if losses else "improvement"
    return "behavioral_change"


def _section(summary: str, measurements: list[Json], why_not: str) -> Json:
    if not measurements:
        return {"status": "not_measured", "reason": why_not}
    return {"status": "measured", "summary": summary, "measurements": measurements}


def _score(run: Run, suite: SuiteResult) -> Json:
    found: Json = {"name": f"{suite.name} score", "candidate": suite.score}
    if not run.partial:  # a part of a suite can be held neither to its threshold nor to its baseline
        found["threshold"] = suite.threshold
        if suite.comparison and suite.comparison.binding:
            found |= {"baseline": suite.comparison.score, "delta": round(suite.score - suite.comparison.score, 12)}
    return found


def _slices(run: Run, suite: SuiteResult) -> Iterator[Json]:
    if critical := [case.status == "pass" for case in suite.cases if case.critical and not case.draft]:
        yield {"name": f"{suite.name} critical cases", "value": sum(critical) / len(critical), "passed": all(critical)}
    for name, tag in suite.tags.items():
        if tag.minimum is not None and not run.partial:
            yield {"name": f"{suite.name} tag {name}", "value": tag.score, "threshold": tag.minimum}


def _reliability(suite: SuiteResult) -> Iterator[Json]:
    yield {"name": f"{suite.name} errors", "value": suite.errors, "unit": "cases"}
    if repeated := [case.flaky for case in suite.cases if case.trials > 1 and not case.draft]:
        yield {"name": f"{suite.name} flaky", "value": sum(repeated), "unit": "cases"}


def _tokens(suite: SuiteResult) -> Iterator[Json]:
    for role, usage in suite.usage.items():
        if tokens := usage.input_tokens + usage.output_tokens:
            yield {"name": f"{suite.name} {role}", "value": tokens, "unit": "tokens"}
