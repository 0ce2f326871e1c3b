"""OpenEvals: the `{key, score}` that its evaluators return, and the layout that Geval reads."""

from msgspec import Struct
from msgspec.structs import replace

from casewatch.contracts.adapters.scores import (
    Item,
    Scored,
    count_skipped,
    find_gaps,
    find_rate_gaps,
    first_result,
    group_values,
    pass_rates,
    summarise_rows,
)
from casewatch.contracts.model import EvalResult
from casewatch.core.statistics import mean
from casewatch.core.values import Json, is_number


class _OpenEvalsRow(Struct):
    scores: dict[str, bool | float | None] | None = None
    passed: bool | None = None


class _Summary(Struct):
    accuracy: float | None = None
    total: int | None = None
    passed: int | None = None
    failed: int | None = None


class _OpenEvals(Struct):
    eval_name: str | None = None
    eval_id: str | None = None
    dataset: str | None = None
    metrics: dict[str, Json] = {}
    summary: _Summary | None = None
    results: list[_OpenEvalsRow] = []


def knows(keys: dict[str, Json]) -> bool:
    summary = keys["summary"] if isinstance(keys.get("summary"), dict) else {}
    named = "metrics" in keys and {"eval_name", "eval_id", "dataset"} & keys.keys()
    return bool(named or {"scores", "passed"} & first_result(keys).keys() or {"passed", "accuracy"} & summary.keys())


def read(item: Item) -> list[EvalResult]:
    run = item.read(_OpenEvals)
    summary, rows = run.summary or _Summary(), len(run.results)
    metrics = {key: float(value) for key, value in run.metrics.items() if is_number(value)}
    if summary.total and summary.passed is not None:
        rates = pass_rates(summary.passed, summary.total, "examples")
        metrics |= {key: rates[key] for key in ("pass_rate", "fail_rate")}
    stated = {f"{key}_examples": getattr(summary, key) for key in ("total", "passed", "failed")}
    metrics |= {key: value for key, value in {"accuracy": summary.accuracy, **stated}.items() if value is not None}
    scores = group_values(pair for row in run.results for pair in (row.scores or {}).items())
    scores = {key: values for key, values in scores.items() if not (metrics.get(key) or metrics.get(f"avg_{key}"))}
    for key, values in scores.items():
        metrics |= {f"avg_{key}": mean(values), f"min_{key}": min(values), f"max_{key}": max(values)}
    skipped, gaps = count_skipped(scores, rows), find_gaps(scores, rows)
    if "pass_rate" not in metrics and (verdicts := [row.passed for row in run.results if row.passed is not None]):
        metrics |= pass_rates(sum(verdicts), len(verdicts), "examples")
        skipped |= {"pass_rate": rows - len(verdicts)} if len(verdicts) < rows else {}
        gaps |= find_rate_gaps(rows, len(verdicts))
    name = run.eval_name or run.dataset or "openevals"
    return [EvalResult(name, dict(metrics), run.eval_id, rows=rows or None, skipped=skipped, gaps=gaps)]


class _EvaluatorResult(Struct):
    key: str
    score: bool | float | None


def _flatten(value: Json) -> list[Json]:
    """An evaluator returns one result or a list of them, and a script gathers those in a list."""
    if isinstance(value, dict) and isinstance(value.get("results"), list):
        value = value["results"]
    entries = value if isinstance(value, list) else [value]
    return [one for entry in entries for one in (entry if isinstance(entry, list) else [entry])]


def knows_rows(value: Json) -> bool:
    return any(isinstance(one, dict) and {"key", "score"} <= one.keys() for one in _flatten(value)[:1])


def read_rows(item: Item) -> EvalResult:
    results = item.document.require(_flatten(item.value), list[_EvaluatorResult])
    result = summarise_rows("openevals", [Scored([(one.key, one.score)]) for one in results], {})
    scores = [one.score for one in results if one.score is not None]
    if not scores or not all(isinstance(score, bool) for score in scores):
        return result
    rates = pass_rates(scores.count(True), len(scores), "examples")
    gaps = find_rate_gaps(len(results), len(scores))
    return replace(result, metrics={**result.metrics, **rates}, gaps=result.gaps | gaps)
