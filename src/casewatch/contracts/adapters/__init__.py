"""The JSON that other tools write, and our own results.json, as metrics."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from casewatch.contracts.model import EvalResult, Name
from casewatch.core.errors import Problem, UsageError
from casewatch.core.results import SCHEMA
from casewatch.core.rules import Metric
from casewatch.core.statistics import mean, percentile
from casewatch.core.values import Json, KeyPath, is_number
from casewatch.formats.documents import Document

T = TypeVar("T")


class Unrecognised(UsageError):
    """This contract has no way to read the file, though another might."""


class _Item(NamedTuple):
    """One tool's output: a whole file, or an entry of a top-level array."""

    value: Json
    document: Document
    path: KeyPath

    def read(self, kind: type[T], *steps: str) -> T:
        value = self.value
        for step in steps:
            value = value[step]
        return self.document.require(value, kind, (*self.path, *steps))


def adapt(document: Document, adapter: str | None = None) -> list[EvalResult]:
    """Without `adapter`, the first that knows the layout. A top-level array is a list of separate results."""
    if document.value == []:
        return [EvalResult("eval", {}, file=document.file, empty="the file has no results")]
    items = [_Item(document.value, document, ())]
    if isinstance(document.value, list):
        items = [_Item(entry, document, (index,)) for index, entry in enumerate(document.value)]
    results: list[EvalResult] = []
    for item in items:
        keys = item.value if isinstance(item.value, dict) else {}
        name = adapter or next((name for name, (knows, _) in ADAPTERS.items() if knows(keys)), None)
        if name is None:
            message = f"not the output of a known tool ({', '.join(ADAPTERS)}); describe its rows under sources.json"
            raise Unrecognised(Problem(f'{message} in the contract, or write {{"evalName", "metrics"}}', document.file))
        results += (replace(result, file=document.file) for result in ADAPTERS[name][1](item))
    return results


class _Generic(Struct, rename="camel"):
    eval_name: Name
    metrics: dict[str, Metric]
    run_id: str | int | None = None
    timestamp: datetime | None = None
    metadata: dict[str, Json] = {}


def _generic(item: _Item) -> list[EvalResult]:
    run = item.read(_Generic)
    run_id = None if run.run_id is None else str(run.run_id)
    timestamp = run.timestamp.isoformat() if run.timestamp else None
    return [EvalResult(run.eval_name, run.metrics, run_id, timestamp, run.metadata)]


class _Suite(Struct):
    name: str
    metrics: dict[str, int | float]
    total: int


class _Run(Struct):
    schema: int
    status: str
    suites: list[_Suite]
    id: str | None = None
    started: str | None = None
    classification: str | None = None


def _is_ours(keys: dict[str, Json]) -> bool:
    return {"schema", "status", "suites"} <= keys.keys()


def refuse_unfinished_run(document: Document) -> None:
    """The scores of a casewatch run that is partial or errored describe only some of it, however they are read."""
    for run in document.value if isinstance(document.value, list) else [document.value]:
        if not (isinstance(run, dict) and _is_ours(run)):
            continue
        parts = [run, *_objects(run["suites"]), *_objects(run.get("reasons"))]
        if run.get("partial"):
            message = "is a partial casewatch run; run every case, or join the shards with: casewatch merge"
            raise UsageError(Problem(message, document.file))
        if errors := [part for part in parts if part.get("status") == "ERROR"]:
            cause = next((f": {part['message']}" for part in errors if "message" in part), "")
            raise UsageError(Problem(f"is a casewatch run with errors, so it proves nothing{cause}", document.file))


def _casewatch(item: _Item) -> list[EvalResult]:
    run = item.read(_Run)
    if not 1 <= run.schema <= SCHEMA:  # what is read here is the same in all of them
        message = f"has schema {run.schema}, and this casewatch reads schemas 1 to {SCHEMA}"
        raise UsageError(Problem(message, item.document.file))
    notes: tuple[str, ...] = () if run.status == "PASS" else (f"the run's own verdict was {run.status}",)
    if run.classification == "experiment":
        notes += ("the run was an experiment, with other settings than its suite's",)
    results = []
    for suite in run.suites:
        metrics: dict[str, Metric] = dict(suite.metrics) if suite.total else {}  # drafts alone have no score
        # A tag may be called "errors", and `max_cost` is the score of a check.
        scores = tuple(name for name in suite.metrics if name.startswith(("tag.", "max_")))
        results.append(EvalResult(suite.name, metrics, run.id, run.started, notes=notes, scores=scores))
    return results or [EvalResult("eval", {}, empty="the run has no suites")]


class _PromptfooRow(Struct, rename="camel"):
    success: bool
    score: float | None = None
    named_scores: dict[str, float | None] | None = None
    latency_ms: float | None = None
    cost: float | None = None


class _PromptfooStats(Struct, rename="camel"):
    token_usage: dict[str, Json] | None = None


class _Promptfoo(Struct):
    results: list[_PromptfooRow]
    stats: _PromptfooStats | None = None


def _is_promptfoo(keys: dict[str, Json]) -> bool:
    inner = keys["results"] if isinstance(keys.get("results"), dict) else keys
    return "success" in _first_result(inner) or (inner.get("results") == [] and "stats" in inner)


def _promptfoo(item: _Item) -> list[EvalResult]:
    nested = isinstance(item.value, dict) and isinstance(item.value.get("results"), dict)
    run = item.read(_Promptfoo, "results") if nested else item.read(_Promptfoo)
    rows = run.results
    if not rows:
        return [EvalResult("promptfoo", {}, empty="the file has no results")]
    named = _group_values(pair for row in rows for pair in (row.named_scores or {}).items())
    metrics = {f"avg_{key}": mean(scores) for key, scores in named.items()}
    metrics |= _rates(sum(row.success for row in rows), len(rows), "tests")
    own = _group_values((key, getattr(row, key)) for row in rows for key in ("score", "latency_ms", "cost"))
    metrics |= {f"avg_{key}": mean(values) for key, values in own.items()}
    if scores := own.get("score"):
        metrics |= {"min_score": min(scores), "max_score": max(scores)}
    if latencies := sorted(own.get("latency_ms", ())):
        metrics |= {f"p{p}_latency_ms": percentile(latencies, p) for p in (50, 95, 99)}
    if costs := own.get("cost"):
        metrics["total_cost"] = math.fsum(costs)
    usage = (run.stats and run.stats.token_usage) or {}
    metrics |= {f"{key}_tokens": usage[key] for key in ("total", "prompt", "completion") if is_number(usage.get(key))}
    skipped = _count_skipped(own | named, len(rows))
    return [EvalResult("promptfoo", dict(metrics), item.value.get("evalId"), rows=len(rows), skipped=skipped)]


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


def _is_langsmith(keys: dict[str, Json]) -> bool:
    listed = isinstance(keys.get("examples"), list)
    return listed or "aggregate_feedback" in keys or bool({"feedback", "run_id"} & _first_result(keys).keys())


def _langsmith(item: _Item) -> list[EvalResult]:
    run = item.read(_LangSmith)
    given = {key: value for key, value in (run.aggregate_feedback or {}).items() if value is not None}
    scores = _group_values((one.key, one.score) for row in run.results for one in row.feedback or ())
    averaged = {key: values for key, values in scores.items() if not given.get(key)}
    averaged |= _group_values(("execution_time", row.execution_time) for row in run.results)
    metrics: dict[str, Metric] = {**given, **{f"avg_{key}": mean(values) for key, values in averaged.items()}}
    if "execution_time" in averaged:
        metrics["total_examples"] = len(run.results)
    if run.examples is not None:
        metrics["dataset_size"] = len(run.examples)
    run_id, rows = (run.run_metadata or {}).get("run_name"), len(run.results)
    skipped = _count_skipped(averaged, rows)
    return [EvalResult(run.name or "langsmith", metrics, run_id, rows=rows or None, skipped=skipped)]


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


def _is_openevals(keys: dict[str, Json]) -> bool:
    summary = keys["summary"] if isinstance(keys.get("summary"), dict) else {}
    named = "metrics" in keys and {"eval_name", "eval_id", "dataset"} & keys.keys()
    return bool(named or {"scores", "passed"} & _first_result(keys).keys() or {"passed", "accuracy"} & summary.keys())


def _openevals(item: _Item) -> list[EvalResult]:
    run = item.read(_OpenEvals)
    summary, rows = run.summary or _Summary(), len(run.results)
    metrics = {key: float(value) for key, value in run.metrics.items() if is_number(value)}
    if summary.total and summary.passed is not None:
        rates = _rates(summary.passed, summary.total, "examples")
        metrics |= {key: rates[key] for key in ("pass_rate", "fail_rate")}
    stated = {f"{key}_examples": getattr(summary, key) for key in ("total", "passed", "failed")}
    metrics |= {key: value for key, value in {"accuracy": summary.accuracy, **stated}.items() if value is not None}
    scores = _group_values(pair for row in run.results for pair in (row.scores or {}).items())
    scores = {key: values for key, values in scores.items() if not (metrics.get(key) or metrics.get(f"avg_{key}"))}
    for key, values in scores.items():
        metrics |= {f"avg_{key}": mean(values), f"min_{key}": min(values), f"max_{key}": max(values)}
    skipped = _count_skipped(scores, rows)
    if "pass_rate" not in metrics and (verdicts := [row.passed for row in run.results if row.passed is not None]):
        metrics |= _rates(sum(verdicts), len(verdicts), "examples")
        skipped |= {"pass_rate": rows - len(verdicts)} if len(verdicts) < rows else {}
    name = run.eval_name or run.dataset or "openevals"
    return [EvalResult(name, dict(metrics), run.eval_id, rows=rows or None, skipped=skipped)]


def _objects(value: Json) -> list[dict[str, Json]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _first_result(keys: dict[str, Json]) -> dict[str, Json]:
    return next(iter(_objects(keys.get("results"))), {})


def _group_values(pairs: Iterable[tuple[str, float | None]]) -> dict[str, list[float]]:
    values = defaultdict(list)
    for key, value in pairs:
        if value is not None:
            values[key].append(float(value))
    return dict(values)


def _count_skipped(averaged: dict[str, list[float]], rows: int) -> dict[str, int]:
    return {f"avg_{key}": rows - len(values) for key, values in averaged.items() if len(values) < rows}


def _rates(passed: int, total: int, noun: str) -> dict[str, float]:
    counts = {f"total_{noun}": total, f"passed_{noun}": passed, f"failed_{noun}": total - passed}
    return {"pass_rate": passed / total, "fail_rate": (total - passed) / total, **counts}


# In the order of detection: whether it knows a layout by its top-level keys, and how it reads one.
ADAPTERS: dict[str, tuple[Callable[[dict[str, Json]], bool], Callable[[_Item], list[EvalResult]]]] = {
    "generic": (lambda keys: "evalName" in keys, _generic),
    "casewatch": (_is_ours, _casewatch),
    "promptfoo": (_is_promptfoo, _promptfoo),
    "langsmith": (_is_langsmith, _langsmith),
    "openevals": (_is_openevals, _openevals),
}
