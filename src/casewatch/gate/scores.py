"""Results to numbers. An error counts 0 and never leaves a denominator."""

import math
from collections import defaultdict
from collections.abc import Sequence

from casewatch.core.results import Result
from casewatch.core.statistics import percentile


def tag_metric(tag: str) -> str:
    return f"tag.{tag}"


def compute_metrics(results: Sequence[Result], errors_as_passes: bool = False) -> dict[str, float]:
    """A suite's metrics over its gated results; if `errors_as_passes`, as they would be were every error a pass."""
    if not results:
        return {}
    scores: defaultdict[str, list[float]] = defaultdict(list)
    counts = {"pass": 0, "fail": 0, "error": 0}
    for result in results:
        unjudged = result.unjudged if errors_as_passes else 0
        counts["pass" if errors_as_passes and result.status == "error" else result.status] += 1
        scores["score"].append(result.score + unjudged)
        for tag in result.tags:
            scores[tag_metric(tag)].append(result.score + unjudged)
        by_name: dict[str, list[float]] = {}
        for check in result.checks:
            by_name.setdefault(check.name, []).append(min(check.score + unjudged, 1))
        for name, values in by_name.items():
            scores[name].append(sum(values) / len(values))
    metrics = {name: math.fsum(values) / len(values) for name, values in sorted(scores.items())}
    metrics |= {"total": len(results), "passed": counts["pass"], "failed": counts["fail"], "errors": counts["error"]}
    if latencies := sorted(result.latency_ms for result in results if result.latency_ms is not None):
        metrics |= {"latency_p50": percentile(latencies, 50), "latency_p95": percentile(latencies, 95)}
    costs = [result.cost for result in results if result.output is not None]
    if costs and None not in costs:
        metrics["cost"] = math.fsum(filter(None, costs))
    return metrics
