"""Ranking, boxes, tool calls and budgets: worked values and properties."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from one_check import checked

from casewatch.core.model import ToolCall
from casewatch.systems import CallError

MEASURES = ("hit", "recall", "precision", "ndcg", "mrr")
ID = st.sampled_from("abcdefgh")
RANKED = st.lists(ID, max_size=8)
GAINS = st.dictionaries(ID, st.integers(1, 3), min_size=1)
K = st.integers(1, 10)


@pytest.mark.parametrize(
    ("check", "ranked", "score"),
    [
        ("hit@1: [b]", "abc", 0),
        ("hit@2: [b]", "abc", 1),
        ("recall@2: [b, c, z]", "abc", 1 / 3),
        ("precision@5: [b, c]", "abc", 2 / 5),
        ("precision: [b, c]", "abc", 2 / 3),
        ("precision@3: [a]", "aaa", 1 / 3),
        ("recall@3: [a, a, b]", "aaa", 1 / 2),
        ("mrr: c", "aac", 1 / 3),
        ("mrr@2: c", "abc", 0),
        ("mrr: {a: 0, b: 1}", "ab", 1 / 2),
        ("ndcg@2: {a: 1, b: 3, c: 2}", "abc", (1 + 3 / math.log2(3)) / (3 + 2 / math.log2(3))),
        ("mrr: [7]", [{"id": 3, "score": 9}, {"id": "7"}], 1 / 2),
        ("mrr: [007]", [7, "007"], 1 / 2),
        ("hit: [a]", ["A"], 0),
        ("hit: [a]", [["a"]], 0),
        ("hit: [a]", [{"name": "a"}], 0),
    ],
)
def test_ranking_by_hand(check, ranked, score):
    result = checked(check, list(ranked))
    assert (result.score, result.passed) == (pytest.approx(score), score > 0)


def test_min_raises_the_bar_and_is_inclusive():
    assert [checked("mrr: c, min: 0.5", list(ranked)).passed for ranked in ("ac", "abc")] == [True, False]


@given(RANKED, GAINS, K, st.sampled_from(MEASURES))
def test_ranking_bounds_order_duplicates_and_empty_lists(ranked, gains, k, measure):
    def score(ids, wanted=gains):
        return checked({f"{measure}@{k}": wanted}, ids).score

    best, found = sorted(gains, key=gains.get, reverse=True), score(ranked)
    assert 0 <= found <= score(best) + 1e-12
    assert score(best) == pytest.approx(
        {"recall": min(k / len(gains), 1), "precision": min(len(gains) / k, 1)}.get(measure, 1)
    )
    assert (found > 0) == any(name in gains for name in ranked[:k])
    assert score([]) == 0
    assert score(ranked[:k]) == score(ranked + ranked) == score(ranked, dict(reversed(gains.items()))) == found
    assert score(["junk", *ranked]) <= found


def box(label, *corners):
    return {"label": label, "box": list(corners)}


CAT = box("cat", 0, 0, 10, 10)
SIDE = st.integers(1, 8)
BOXES = st.lists(
    st.builds(lambda label, x, y, w, h: box(label, x, y, x + w, y + h), st.sampled_from("ab"), *[SIDE] * 4), max_size=4
)


@pytest.mark.parametrize(
    ("expected", "found", "score"),
    [
        ([CAT], [box("cat", 5, 0, 15, 10)], 50 / 150),
        ([CAT], [box("cat", 0, 0, 10, 5)], 0.5),
        ([CAT], [box("cat", 10, 0, 20, 10)], 0),
        ([CAT], [box("dog", 0, 0, 10, 10)], 0),
        ([CAT], [CAT, CAT, CAT], 1 / 3),
        ([CAT, CAT], [CAT], 1 / 2),
        ([CAT], [box("cat", 0, 0, 10, 6), box("cat", 0, 0, 10, 9)], 0.9 / 2),
        ([box("cat", 0.1, 0.1, 0.5, 0.5)], [box("cat", 0.1, 0.1, 0.5, 0.4)], 0.75),
        ([], [], 1),
        ([], [CAT], 0),
        ([CAT], [], 0),
        ([], {}, 0),
        ([CAT], [CAT, box("cat", 10, 10, 0, 0)], 0),
        ([CAT], '[{"label": "cat", "box": [-1e999, 0, 1e999, 1e999]}]', 0),
        ([CAT], [box("cat", 0, 0.5, 10**400, 10)], 0),
    ],
)
def test_iou_by_hand(expected, found, score):
    result = checked({"iou": expected}, found)
    assert (result.score, result.passed) == (pytest.approx(score), score >= 0.5)


@given(BOXES, BOXES)
def test_iou_bounds_order_and_surplus(expected, found):
    score = checked({"iou": expected}, found).score
    assert 0 <= score <= 1
    assert checked({"iou": expected[::-1]}, found[1:] + found[:1]).score == pytest.approx(score)
    assert checked({"iou": expected}, expected[::-1]).score == 1
    assert checked({"iou": expected}, expected * 2).score == (0.5 if expected else 1)
    assert checked({"iou": expected}, [*found, box("other", 0, 0, 1, 1)]).score <= score


CALLS = (ToolCall("find", {"q": "x", "in": {"a": 1, "b": 2}}), ToolCall("log", {}), ToolCall("pay", {"sum": 1}))


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        ("tool_called: pay", True),
        ("tool_called: Pay", False),
        ("tool_called: {name: find, args: {in: {b: 2.0}}}", True),
        ("tool_called: {name: find, args: {sum: 1}}", False),
        ("tool_called: {name: pay, args: {sum: true}}", False),
        ("tool_called: {name: pay, args: {to: null}}", False),
        ("not_tool_called: delete", True),
        ("not_tool_called: log", False),
        ("tool_sequence: [find, log, {name: pay, args: {sum: 1}}]", True),
        ("tool_sequence: [find, pay]", False),
        ("tool_sequence: [find, pay], allow_others: true", True),
        ("tool_sequence: [pay, find], allow_others: true", False),
        ("tool_sequence: [pay, pay], allow_others: true", False),
        ("tool_sequence: [], allow_others: true", False),
        ("tool_sequence: [pay, find, log], any_order: true", True),
        ("tool_sequence: [pay, find], any_order: true", False),
        ("tool_sequence: [pay, find], any_order: true, allow_others: true", True),
        ("tool_sequence: [pay, pay], any_order: true, allow_others: true", False),
        ("tool_sequence: [], any_order: true, allow_others: true", False),
    ],
)
def test_tools_by_hand(check, passes):
    assert checked(check, "", tool_calls=CALLS).passed == passes


@given(st.lists(ID, max_size=4), st.lists(ID, max_size=4), ID)
def test_tool_order_and_duplicates(made, wanted, name):
    def passes(check):
        return checked(check, "done", tool_calls=tuple(map(ToolCall, made))).passed

    assert passes({"tool_sequence": made})
    assert passes({"tool_sequence": made[::2], "allow_others": True})
    assert not passes({"tool_sequence": [*made, name], "allow_others": True})
    assert passes({"tool_sequence": wanted}) == (made == wanted)
    assert passes({"tool_called": name}) == (name in made) != passes({"not_tool_called": name})


def test_in_any_order_a_loose_item_leaves_a_strict_one_its_call():
    calls = (ToolCall("pay", {"sum": 1}), ToolCall("pay", {"sum": 2}))
    strict = {"name": "pay", "args": {"sum": 1}}
    assert checked({"tool_sequence": ["pay", strict], "any_order": True}, "", tool_calls=calls).passed
    assert not checked({"tool_sequence": [strict, strict], "any_order": True}, "", tool_calls=calls).passed


def test_calls_that_cannot_be_read_are_not_taken_for_none():
    assert not checked("tool_sequence: []", "").passed
    broken = (ToolCall("pay", '{"sum": 1'),)
    assert not checked("not_tool_called: {name: pay, args: {sum: 1}}", "", tool_calls=broken).passed
    for output in ({"answer": "ok", "tool_calls": [{"name": "pay"}]}, '<tool_call>{"name": "pay"}</tool_call>'):
        with pytest.raises(CallError, match="inside the text"):
            checked("not_tool_called: pay", output)


@given(st.integers(0, 10**6), st.integers(0, 10**6))
def test_a_budget_is_an_inclusive_limit(used, limit):
    assert checked({"max_latency_ms": limit}, "a", latency_ms=used).passed == (used <= limit)
    assert checked({"max_first_token_ms": limit}, "a", first_token_ms=used).passed == (used <= limit)
    assert checked({"max_cost": limit / 1e8}, "a", cost=used / 1e8).passed == (used <= limit)


@pytest.mark.parametrize("check", ["max_cost: 1", "max_latency_ms: 1000", "not_max_cost: 1", "max_first_token_ms: 1"])
def test_an_unknown_cost_or_latency_is_an_error(check):
    with pytest.raises(CallError, match="unknown"):
        checked(check, "a")
