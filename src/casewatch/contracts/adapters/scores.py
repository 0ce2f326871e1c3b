"""What the adapters share: a tool's output, and its rows' scores as metrics."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from casewatch.contracts.evidence import describe_gap
from casewatch.contracts.model import EvalResult
from casewatch.core.rules import Metric
from casewatch.core.statistics import mean
from casewatch.core.values import Json, KeyPath
from casewatch.formats.documents import Document

T = TypeVar("T")

_SUMMARIES = ("avg", "min", "max")


class Item(NamedTuple):
    """One tool's output: a whole file, or an entry of a top-level array."""

    value: Json
    document: Document
    path: KeyPath

    def read(self, kind: type[T], *steps: str) -> T:
        value = self.value
        for step in steps:
            value = value[step]
        return self.document.require(value, kind, (*self.path, *steps))


class Scored(NamedTuple):
    """One row. A score of None is that of an evaluator which ran and gave none."""

    scores: Sequence[tuple[str, float | None]]
    errored: bool = False


def summarise_rows(name: str, rows: Sequence[Scored], more: Mapping[str, float]) -> EvalResult:
    """The mean, least and greatest of each score, beside `more` metrics. Rows need not all have the same scores."""
    if not rows:
        return EvalResult(name, {}, empty="the file has no results")
    metrics: dict[str, Metric] = {}
    skipped: dict[str, int] = {}
    gaps: dict[str, str] = {}
    for key, values in group_values(pair for row in rows for pair in row.scores).items():
        metrics |= {f"avg_{key}": mean(values), f"min_{key}": min(values), f"max_{key}": max(values)}
        lacking = [row for row in rows if dict(row.scores).get(key) is None]
        lost = [row for row in lacking if (key, None) in row.scores or not row.scores]
        if lost:
            skipped[f"avg_{key}"] = len(lost)
        if gap := describe_gap(len(values) + len(lost), len(lost), sum(row.errored for row in lost)):
            gaps |= {f"{summary}_{key}": gap for summary in _SUMMARIES}
    return EvalResult(name, {**metrics, **more}, rows=len(rows), skipped=skipped, gaps=gaps)


def objects_in(value: Json) -> list[dict[str, Json]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def first_result(keys: dict[str, Json]) -> dict[str, Json]:
    return next(iter(objects_in(keys.get("results"))), {})


def group_values(pairs: Iterable[tuple[str, float | None]]) -> dict[str, list[float]]:
    values = defaultdict(list)
    for key, value in pairs:
        if value is not None:
            values[key].append(float(value))
    return dict(values)


def count_skipped(averaged: dict[str, list[float]], rows: int) -> dict[str, int]:
    return {f"avg_{key}": rows - len(values) for key, values in averaged.items() if len(values) < rows}


def find_gaps(averaged: dict[str, list[float]], rows: int, summaries: Sequence[str] = _SUMMARIES) -> dict[str, str]:
    gaps = {key: describe_gap(rows, rows - len(values)) for key, values in averaged.items()}
    return {f"{summary}_{key}": gap for key, gap in gaps.items() if gap for summary in summaries}


def find_rate_gaps(rows: int, verdicts: int) -> dict[str, str]:
    gap = describe_gap(rows, rows - verdicts)
    return dict.fromkeys(("pass_rate", "fail_rate"), gap) if gap else {}


def pass_rates(passed: int, total: int, noun: str) -> dict[str, float]:
    counts = {f"total_{noun}": total, f"passed_{noun}": passed, f"failed_{noun}": total - passed}
    return {"pass_rate": passed / total, "fail_rate": (total - passed) / total, **counts}
