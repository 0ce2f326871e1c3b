"""DeepEval: `.deepeval/.latest_test_run.json`, `.latest_run_full.json` and the files in its results folder."""

import re

from msgspec import Struct
from msgspec.structs import replace

from casewatch.contracts.adapters.scores import (
    Item,
    Scored,
    find_rate_gaps,
    pass_rates,
    summarise_rows,
)
from casewatch.contracts.model import EvalResult
from casewatch.core.errors import Problem, UsageError
from casewatch.core.values import Json


class _MetricData(Struct):
    name: str
    score: float | None = None
    error: str | None = None


class _TestCase(Struct, rename="camel"):
    success: bool | None = None
    metrics_data: list[_MetricData] | None = None


class _TestRun(Struct, rename="camel"):
    test_cases: list[_TestCase] = []
    conversational_test_cases: list[_TestCase] = []
    identifier: str | None = None
    evaluation_cost: float | None = None


def knows(keys: dict[str, Json]) -> bool:
    return not keys.keys().isdisjoint(("testRunData", "testRunLink", "testCases", "conversationalTestCases"))


def _read_case(case: _TestCase) -> Scored:
    """The metric "Correctness [GEval]" is correctness_geval."""
    data = case.metrics_data or []
    scores = [("_".join(re.findall(r"\w+", one.name.lower())), None if one.error else one.score) for one in data]
    return Scored(scores, any(one.error for one in data))


def read(item: Item) -> list[EvalResult]:
    keys = item.value if isinstance(item.value, dict) else {}
    if keys.keys() == {"testRunLink"}:
        message = "holds only a link, since the run was uploaded; use .latest_run_full.json, which is beside it"
        raise UsageError(Problem(message, item.document.file))
    run = item.read(_TestRun, "testRunData") if "testRunData" in keys else item.read(_TestRun)
    cases = [*run.test_cases, *run.conversational_test_cases]
    rows = [_read_case(case) for case in cases]
    # A case has no verdict if all its metrics are marked as flaky. One that errored has failed.
    verdicts = [
        bool(case.success) for case, row in zip(cases, rows, strict=True) if case.success is not None or row.errored
    ]
    more = pass_rates(sum(verdicts), len(verdicts), "tests") if verdicts else {}
    if run.evaluation_cost is not None:
        more["evaluation_cost"] = run.evaluation_cost
    result = summarise_rows("deepeval", rows, more)
    return [replace(result, run_id=run.identifier, gaps=result.gaps | find_rate_gaps(len(cases), len(verdicts)))]
