"""Checks that an output is near a reference."""

import math

import msgspec

from casewatch.calls.callers import Callers, embedding_model
from casewatch.checks.registry import Answer, Score, Unreadable, check
from casewatch.checks.text import one_text
from casewatch.model import Request
from casewatch.redaction import excerpt
from casewatch.systems import CallError
from casewatch.values import normal


@check(one_text, min=0.8)
def fuzzy(answer: Answer, expected: str, *, case_sensitive: bool = True) -> Score:
    from rapidfuzz.distance import Levenshtein

    fold = normal if case_sensitive else lambda text: normal(text).casefold()
    score = Levenshtein.normalized_similarity(fold(answer.text), fold(expected))
    return Score(score, f"has an edit similarity of {score:.2f} to {excerpt(expected, 60)}")


@check(one_text, min=0.8)
async def similar(answer: Answer, expected: str, callers: Callers) -> Score:
    if not answer.text.strip():
        raise Unreadable("the output is blank")
    model = embedding_model(callers.suite.settings)
    assert model  # loading has checked
    embed = callers.other(model)
    a, b = [msgspec.json.decode((await embed(Request("", text))).output) for text in (answer.text, expected)]
    size = math.hypot(*a) * math.hypot(*b)
    if len(a) != len(b) or not size:
        raise CallError("the embedding model gave vectors that are empty, or of unequal length")
    score = min(max(math.fsum(x * y for x, y in zip(a, b, strict=True)) / size, 0.0), 1.0)
    return Score(score, f"has a cosine similarity of {score:.2f} to {excerpt(expected, 60)}")
