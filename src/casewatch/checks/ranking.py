"""Measures of a ranked list of ids, as trec_eval defines them. `k` is the cut-off written after the @."""

import math
from collections.abc import Iterable
from typing import Annotated, TypeAlias

import msgspec

from casewatch.checks.registry import ABOVE_ZERO, Answer, Score, Unreadable, check
from casewatch.checks.text import one_text, texts
from casewatch.core.redaction import excerpt
from casewatch.core.values import Json, as_text, is_number

Cutoff: TypeAlias = Annotated[int, msgspec.Meta(ge=1)] | None


def relevant(value: Json) -> dict[str, float]:
    """The gain of each relevant id."""
    if not isinstance(value, dict):
        return dict.fromkeys(texts(value), 1)
    if not all(map(is_number, value.values())) or not 0 < max(value.values(), default=0) < 1e100:
        raise ValueError("should be a list of ids, or a mapping of id: gain with a gain above 0")
    return {one_text(name): gain for name, gain in value.items() if gain > 0}


def _gains(answer: Answer, wanted: dict[str, float], k: int | None) -> list[float]:
    """The gain at each rank. An id that comes again keeps its rank and gains nothing."""
    ranked = answer.data
    if not isinstance(ranked, list):
        raise Unreadable(f"is not a list of ids: {excerpt(ranked)}")
    left, gains = dict(wanted), []
    for item in ranked[:k]:
        name = item.get("id") if isinstance(item, dict) else item
        if name is None or isinstance(name, dict | list):
            raise Unreadable(f"holds {excerpt(item)}, which is not an id")
        gains.append(left.pop(as_text(name), 0))
    return gains


def _found(answer: Answer, wanted: dict[str, float], k: int | None) -> tuple[int, str]:
    count = sum(gain > 0 for gain in _gains(answer, wanted, k))
    return count, f"has {count} of the {len(wanted)} relevant ids" + (f" in its first {k}" if k else "")


@check(relevant, "graded", min=ABOVE_ZERO)
def hit(answer: Answer, wanted: dict[str, float], *, k: Cutoff = None) -> Score:
    count, reason = _found(answer, wanted, k)
    return Score(count > 0, reason)


@check(relevant, "graded", min=ABOVE_ZERO)
def recall(answer: Answer, wanted: dict[str, float], *, k: Cutoff = None) -> Score:
    count, reason = _found(answer, wanted, k)
    return Score(count / len(wanted), reason)


@check(relevant, "graded", min=ABOVE_ZERO)
def precision(answer: Answer, wanted: dict[str, float], *, k: Cutoff = None) -> Score:
    count, reason = _found(answer, wanted, k)
    return Score(count / (k or len(answer.data) or 1), reason)


def _discounted(gains: Iterable[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


@check(relevant, "graded", min=ABOVE_ZERO)
def ndcg(answer: Answer, wanted: dict[str, float], *, k: Cutoff = None) -> Score:
    score = _discounted(_gains(answer, wanted, k)) / _discounted(sorted(wanted.values(), reverse=True)[:k])
    return Score(min(score, 1.0), f"has an nDCG of {score:.3f}")


@check(relevant, "graded", min=ABOVE_ZERO)
def mrr(answer: Answer, wanted: dict[str, float], *, k: Cutoff = None) -> Score:
    rank = next((rank for rank, gain in enumerate(_gains(answer, wanted, k), 1) if gain), None)
    if rank is None:
        return Score(0, _found(answer, wanted, k)[1])
    return Score(1 / rank, f"has its first relevant id at rank {rank}")
