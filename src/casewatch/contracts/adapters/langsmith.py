"""LangSmith: the rows of `evaluate()` and `get_test_results()`, and the layout that Geval reads."""

from msgspec import Struct

from casewatch.contracts.adapters.scores import (
    Item,
    Scored,
    count_skipped,
    find_gaps,
    first_result,
    group_values,
    objects_in,
    summarise_rows,
)
from casewatch.contracts.model import EvalResult
from casewatch.core.rules import Metric
from casewatch.core.statistics import mean
from casewatch.core.values import Json, is_number

_FEEDBACK = "feedback."


class _Feedback(Struct):
    key: str
    score: bool | float | None = None


class _LangSmithRow(Struct):
    feedback: list[_Feedback] | None = None
    execution_time: float | None = None


class _LangSmith(Struct):
    name: str | None = None
    examples: list[Json] | None = None
    aggregate_feedback: dict[str, float | None] | None = None
    results: list[_LangSmithRow] = []
    run_metadata: dict[str, Json] | None = None


def knows(keys: dict[str, Json]) -> bool:
    listed = isinstance(keys.get("examples"), list)
    return listed or "aggregate_feedback" in keys or bool({"feedback", "run_id"} & first_result(keys).keys())


def read(item: Item) -> list[EvalResult]:
    run = item.read(_LangSmith)
    given = {key: value for key, value in (run.aggregate_feedback or {}).items() if value is not None}
    scores = group_values((one.key, one.score) for row in run.results for one in row.feedback or ())
    averaged = {key: values for key, values in scores.items() if not given.get(key)}
    averaged |= group_values(("execution_time", row.execution_time) for row in run.results)
    metrics: dict[str, Metric] = {**given, **{f"avg_{key}": mean(values) for key, values in averaged.items()}}
    if "execution_time" in averaged:
        metrics["total_examples"] = len(run.results)
    if run.examples is not None:
        metrics["dataset_size"] = len(run.examples)
    run_id, rows = (run.run_metadata or {}).get("run_name"), len(run.results)
    skipped, gaps = count_skipped(averaged, rows), find_gaps(averaged, rows)
    return [EvalResult(run.name or "langsmith", metrics, run_id, rows=rows or None, skipped=skipped, gaps=gaps)]


def _find_rows(value: Json) -> list[dict[str, Json]]:
    """A data frame's rows, in any of the forms that its `to_json` writes."""
    if not isinstance(value, dict):
        return objects_in(value)
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        columns = list(map(str, value["columns"]))
        return [dict(zip(columns, row, strict=False)) for row in value["data"] if isinstance(row, list)]
    if "schema" in value and "data" in value:
        return objects_in(value["data"])
    if not all(isinstance(inner, dict) for inner in value.values()):
        return []
    if not any(key.startswith(_FEEDBACK) for key in value):
        return list(value.values())
    indexes = dict.fromkeys(index for cells in value.values() for index in cells)
    return [{column: cells.get(index) for column, cells in value.items()} for index in indexes]


def knows_rows(value: Json) -> bool:
    keys = (key for row in _find_rows(value) for key in row)
    return any(key.startswith(_FEEDBACK) or key == "evaluation_results" for key in keys)


def _object_at(row: dict[str, Json], key: str) -> dict[str, Json]:
    return value if isinstance(value := row.get(key), dict) else {}


def _read_row(row: dict[str, Json]) -> Scored:
    pairs = [(key.removeprefix(_FEEDBACK), score) for key, score in row.items() if key.startswith(_FEEDBACK)]
    # Where the rows were saved as `evaluate()` yields them, and not through a data frame.
    given, run = _object_at(row, "evaluation_results"), _object_at(row, "run")
    feedback = objects_in(given.get("results"))
    pairs += [(str(one.get("key")), one.get("score")) for one in feedback]
    crashed = any(_object_at(one, "extra").get("error") for one in feedback)
    scores = [(key, score if isinstance(score, int | float) else None) for key, score in pairs]  # text is a label
    return Scored(scores, bool(row.get("error") or run.get("error") or crashed))


def read_rows(item: Item) -> EvalResult:
    found = _find_rows(item.value)
    rows = [_read_row(row) for row in found]
    more = {"total_examples": len(rows), "error_rate": sum(row.errored for row in rows) / len(rows)}
    if times := [row["execution_time"] for row in found if is_number(row.get("execution_time"))]:
        more["avg_execution_time"] = mean(times)
    return summarise_rows("langsmith", rows, more)
