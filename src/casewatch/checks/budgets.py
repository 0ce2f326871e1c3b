"""Checks on what a call took. A cached reply is judged by what it took when it was made."""

from casewatch.checks.registry import Answer, Score, check
from casewatch.checks.structure import a_number
from casewatch.core.values import Json, is_number
from casewatch.systems import CallError


def a_limit(value: Json) -> float:
    if not is_number(value) or value < 0:
        raise ValueError("should be a number, 0 or more, with no unit")
    return a_number(value)


@check(a_limit, "of_call", "scalar", "graded")
def max_latency_ms(answer: Answer, limit: float) -> Score:
    if (took := answer.reply.latency_ms) is None:
        raise CallError('the latency is unknown; a stored answer can give it as "latency_ms"')
    return Score(took <= limit, f"took {took:,.0f} ms; the limit is {limit:,g}")


@check(a_limit, "of_call", "scalar", "graded")
def max_cost(answer: Answer, limit: float) -> Score:
    if (cost := answer.reply.cost) is None:
        raise CallError("the cost is unknown; the system must report its tokens, and may need a `price` in _suite.yaml")
    return Score(cost <= limit, f"cost ${cost:.6f}; the limit is ${limit:g}")
