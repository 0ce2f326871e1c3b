"""Worked examples for each rule of the gate, the comparison and the guard."""

import json
import math

import pytest
from msgspec.structs import replace

from casewatch.contracts.parsing import parse_contract
from casewatch.core.errors import UsageError
from casewatch.core.model import Case, Check, Gate, Reply, Suite
from casewatch.core.results import Before, CheckResult, Usage
from casewatch.core.rules import holds
from casewatch.core.settings import Http, OpenAI, Price, SuiteFile, System
from casewatch.gate.comparison import compare_with_baseline
from casewatch.gate.guard import find_weakenings, floors, shortfall, touched
from casewatch.gate.scores import compute_metrics
from casewatch.gate.summary import summarize
from casewatch.gate.verdict import Baselines
from casewatch.runner.case import build_result, not_run
from casewatch.runner.judging import make_trial
from casewatch.storage.baseline import baseline_lines, make_baseline, parse_baseline

PARTY = Usage(name="system", fingerprint="f0", model="m0")
TRIALS = {
    "p": make_trial(Reply("right"), (CheckResult("exact", True, 1.0, ""),)),
    "f": make_trial(Reply("wrong"), (CheckResult("exact", False, 0.0, ""),)),
    "e": make_trial(None, (CheckResult("exact", False, 0.0, "", skipped=True),), error="broke"),
}
CASE = Case(id="a", file="", input="", hash="hh", tags=("critical", "vip", "plain"), repeat=2)
SERVER = System(http=Http("http://127.0.0.1:9"))
APP = System(python="app.py:answer")
MODEL = System(openai=OpenAI(model="m"))


def suite_of(cases=(), gate=(), contract=None, prompts=(), **settings):
    return Suite(
        name="s",
        settings=SuiteFile(**{"system": MODEL, **settings}),
        gate=Gate(**dict(gate), contract=contract and "c.json"),
        cases=tuple(cases),
        contract=contract and parse_contract(contract, "c.json", for_suite=True),
        prompts=dict(prompts),
    )


def contract_of(*rules, action="block"):
    rules = [{"operator": ">=", "baseline": "fixed", **rule} for rule in rules]
    evals = [{"name": "s", "rules": rules}]
    return json.dumps({"version": 1, "name": "c", "required_evals": evals, "on_violation": {"action": action}})


def by_role(parties):
    return {role: usage for role, usage in zip(("system", "grader"), parties, strict=False) if usage}


def judged(words, scope="full", baseline=None, previous=None, contract=None, parties=(PARTY,), **gate):
    """A word a case; a letter a trial (pass, fail, error, not run); ! critical, # tagged, ~ a draft, * edited."""
    words = words.split()
    cases = [
        replace(
            CASE,
            id=str(n),
            tags=("critical",) * ("!" in w) + ("t",) * ("#" in w),
            draft="~" in w,
            hash=f"hash {w.count('*')}",
        )
        for n, w in enumerate(words)
    ]
    suite = suite_of(cases, gate, contract)
    results = [
        not_run(case, suite.gate, "stopped")
        if "n" in word
        else build_result(case, [TRIALS[letter] for letter in word.rstrip("!#~*")], suite.gate)
        for case, word in zip(cases, words, strict=True)
    ]
    return summarize(suite, results, by_role(parties), scope, Baselines(baseline, previous))


def accepted(words, **how):
    """By way of its file, as in a real run."""
    return parse_baseline(b"".join(baseline_lines(make_baseline(judged(words, **how)[0], "b"))), "b", "b")


@pytest.mark.parametrize(
    ("operator", "met"),
    [(">=", "-++"), (">", "--+"), ("<=", "++-"), ("<", "+--"), ("==", "-+-"), ("!=", "+-+")],
)
def test_each_operator_below_on_and_above_its_reference(operator, met):
    def signs(values, reference, tolerance=0.0):
        return "".join("+" if holds(value, operator, reference, tolerance) else "-" for value in values)

    for hair in (-1e-12, 0, 1e-12):
        assert signs((0.399999, 0.4 + hair, 0.400001), 0.4) == met
    low, high = ((6.9, 7, 7.1), (12.9, 13, 13.1))
    for tolerance in (3, -3):
        if operator in ("==", "!="):
            assert signs(low + high, 10, tolerance) == ("-++++-" if operator == "==" else "+----+")
        else:
            assert signs(low if ">" in operator else high, 10, tolerance) == met
    assert signs(("AB".lower(), "aa"), "ab") == {"==": "+-", "!=": "-+"}.get(operator, "--")
    assert signs((None, math.nan), 1) + signs([1], None) == "---"
    assert signs(("a", "b", 1), "a") + signs([True], 1) == {"==": "+---", "!=": "-+++"}.get(operator, "----")


@pytest.mark.parametrize(
    ("words", "how", "status", "said"),
    [
        ("p p f~ e~", {}, "PASS", []),
        ("f~", {}, "PASS", []),
        ("p f", {}, "BLOCK", ["the score is 50%; with no threshold"]),
        ("p f", {"threshold": 0.5}, "PASS", []),
        ("p f", {"threshold": 0.6}, "BLOCK", ["the score is 50%, under the threshold of 60%"]),
        ("p p f", {"threshold": 0.667}, "BLOCK", ["the score is 66.6667%, under the threshold of 66.7%"]),
        ("p pf! f!", {"threshold": 0}, "BLOCK", ["2 critical cases failed: 1 (flaky), 2"]),
        ("p# f# p", {"threshold": 0, "tags": {"t": 0.6}}, "BLOCK", ['"t" scores 50%, under its minimum of 60%']),
        ("p f", {"threshold": 0, "metrics": {"exact": 0.6}}, "BLOCK", ["exact is 0.5, under its minimum of 0.6"]),
        ("p", {"metrics": {"gone": 0}}, "BLOCK", ["gone is 0, under"]),
        ("p e", {"threshold": 0.5, "max_errors": 1}, "PASS", []),
        ("p e", {"threshold": 0.5, "max_errors": 2}, "PASS", []),
        ("p e#", {"threshold": 0, "tags": {"t": 1}, "max_errors": 1}, "ERROR", ["errors decide", "1 case could"]),
        ("p e", {"threshold": 0.5}, "ERROR", ["1 case could not be judged: 1"]),
        ("p e e", {"threshold": 0, "max_errors": 1}, "ERROR", ["2 cases could not be judged, and `max_errors` is 1"]),
        ("p e!", {"threshold": 0, "max_errors": 5}, "ERROR", ["1 critical case could not be judged: 1"]),
        ("p e!", {}, "ERROR", ["1 critical case"]),
        ("e e!", {}, "ERROR", ["1 critical case", "2 cases could not"]),
        ("p e", {"max_errors": 1}, "ERROR", ["errors decide the outcome", "1 case could not be judged: 1"]),
        ("f e", {"max_errors": 1}, "BLOCK", ["the score is 0%"]),
        ("p n n", {"threshold": 0, "max_errors": 5}, "ERROR", ["2 cases not run: stopped"]),
        ("p", {"max_newly_failing": 0}, "ERROR", ["needs a baseline"]),
        ("p f", {"scope": "shard"}, "PASS", []),
        ("f! e", {"scope": "shard"}, "BLOCK", ["1 critical case failed", "1 case could not"]),
        ("p f~", {"scope": "filtered", "threshold": 0}, "BLOCK", ["1 case failed: 1"]),
        ("p e", {"scope": "filtered", "max_errors": 5}, "ERROR", ["1 case could not"]),
        ("p f", {"scope": "stopped"}, "BLOCK", ["the score"]),
    ],
)
def test_the_verdict_and_its_reasons(words, how, status, said):
    suite, reasons = judged(words, **how)

    assert (suite.status, len(reasons)) == (status, len(said))
    assert all(part in reason.message for part, reason in zip(said, reasons, strict=True)), reasons


def test_newly_failing_counts_unedited_cases_that_passed():
    def verdict(words, most):
        suite, reasons = judged(words, baseline=accepted("p p f p"), threshold=0, max_errors=1, max_newly_failing=most)
        return suite.status, [reason.message for reason in reasons][:1]

    assert verdict("f p f f* f", 1) == verdict("p p f p", 1) == ("PASS", [])
    assert verdict("f f f p", 1) == ("BLOCK", ["2 cases newly failing, and `max_newly_failing` is 1: 0, 1"])
    assert verdict("f e f p", 1)[0] == "ERROR"
    assert judged("f", previous=accepted("p"), threshold=0, max_newly_failing=5)[0].status == "ERROR"


def test_a_contract_is_judged_against_the_right_run_and_errors_do_not_decide_it():
    def status(words, *rules, action="block", **how):
        return judged(words, contract=contract_of(*rules, action=action), threshold=0, max_errors=1, **how)[0].status

    runs = {"baseline": accepted("p p"), "previous": accepted("f f"), "max_newly_failing": 1}
    assert status("p f", {"metric": "score", "baseline": "main"}, **runs) == "BLOCK"
    assert status("p f", {"metric": "score", "baseline": "previous"}, **runs) == "PASS"
    high, impossible = {"metric": "score", "threshold": 0.9}, {"metric": "total", "threshold": 9}
    assert (status("p e", high), status("p e", high, action="warn")) == ("ERROR", "PASS")
    assert status("p e", high, impossible) == "BLOCK"
    assert status("p e", high, impossible, action="require_approval") == "ERROR"


def test_metrics():
    suite = judged("p# pf# pe e f~", tags={"t": 0.1})[0]
    gated = suite.cases[:4]

    assert (suite.score, suite.total, suite.passed, suite.failed, suite.errors) == (0.5, 4, 1, 1, 2)
    assert (suite.tags["t"].score, suite.tags["t"].total, suite.tags["t"].passed) == (0.75, 2, 1)
    assert judged("p# p# f#")[0].tags["t"].passed == 2
    hoped = {"score": 0.875, "exact": 0.875, "tag.t": 0.75, "total": 4, "passed": 3, "failed": 1, "errors": 0}
    assert compute_metrics(gated, errors_as_passes=True) == hoped
    twice = (CheckResult("x", True, 1.0, ""), CheckResult("x", True, 0.5, ""))
    assert compute_metrics([replace(gated[0], checks=twice)])["x"] == 0.75
    assert compute_metrics([replace(gated[3], checks=twice)], errors_as_passes=True)["x"] == 1
    timed = [replace(gated[0], latency_ms=n, cost=0.5) for n in range(100, 0, -1)]
    assert [compute_metrics([*timed, gated[3]])[name] for name in ("latency_p50", "latency_p95", "cost")] == [
        50,
        95,
        50,
    ]
    assert "cost" not in compute_metrics([*timed, gated[0]])
    empty = judged("p~")[0]
    assert (empty.score, empty.total, empty.passed, empty.failed, empty.errors) == (0, 0, 0, 0, 0)


def test_the_comparison():
    before = accepted("p# f p f p p p f~ p")
    suite = judged("f# p e f f* p~ p p", baseline=before)[0]
    found = suite.comparison

    assert (found.newly_failing, found.fixed, found.edited, found.new) == (("0",), ("1",), ("4",), ("7",))
    assert (found.removed, found.score, found.changed, found.served) == (("5", "8"), 0.75, (), {})
    passed, failed = Before("pass", "right"), Before("fail", "wrong")
    assert [case.before for case in suite.cases] == [passed, failed, passed, None, passed, None, None, None]
    assert suite.tags["t"].previous == 1
    part = compare_with_baseline(suite, before, None)
    assert (part.comparison.removed, part.tags["t"].previous) == ((), None)
    assert compare_with_baseline(suite, before, set("0123456789")).tags["t"].previous is None
    assert judged("p* e f*", baseline=accepted("p f f"))[0].comparison.edited == ("0", "2")
    undone = judged("f", baseline=accepted("p*"), threshold=0, max_newly_failing=0)[0]
    assert (undone.status, undone.comparison.edited) == ("PASS", ("0",))
    assert judged("p f", baseline=accepted("e e"))[0].comparison.p_value == 1


def test_a_changed_output_is_shown_only_against_a_binding_baseline():
    suite = judged("p")[0]
    reworded = replace(suite, cases=(replace(suite.cases[0], output="quite right"),))

    assert compare_with_baseline(reworded, accepted("p"), None).cases[0].before == Before("pass", "right")
    assert compare_with_baseline(suite, make_baseline(reworded, "b"), None).cases[0].before == Before(
        "pass", "quite right"
    )
    assert compare_with_baseline(reworded, replace(accepted("p"), binding=False), None).cases[0].before is None
    assert all(case.before for case in judged("p e", previous=replace(accepted("e p"), binding=False))[0].cases)


def test_the_comparison_says_whose_fingerprint_and_model_changed():
    def found(system, grader):
        suite = judged("p", baseline=accepted("p", parties=(PARTY, PARTY)), parties=(system, grader))[0]
        return suite.comparison.changed, suite.comparison.served

    assert found(replace(PARTY, fingerprint="a"), replace(PARTY, model="z")) == (("system",), {"grader": ("m0", "z")})
    assert found(replace(PARTY, model="a"), replace(PARTY, fingerprint="z")) == (("grader",), {"system": ("m0", "a")})
    assert found(replace(PARTY, model=None), None) == ((), {})
    drifted = judged("f")[0]
    drifted = replace(drifted, cases=(replace(drifted.cases[0], drift="grader"),))
    drift = compare_with_baseline(drifted, accepted("f"), None).comparison.drift
    assert (drift.grader, drift.system, drift.flaky) == (("0",), (), ())


def test_a_baseline_that_has_lost_or_doubled_a_case_is_refused():
    lines = list(baseline_lines(accepted("p f")))
    assert parse_baseline(b"".join(lines), "b", "b") == make_baseline(judged("p f")[0], "b")

    for damaged, said in (
        (lines[:2], "it has 1 of its 2 cases"),
        ([*lines, lines[1].replace(b"pass", b"fail")], 'b:4: is damaged .the case "0" is given twice'),
        ([b'{"a":' + b"[" * 100_000], "is damaged"),
    ):
        with pytest.raises(UsageError, match=said):
            parse_baseline(b"".join(damaged), "b", "b")


SIMILAR = [replace(CASE, checks=(Check("similar", "similar", "a"),))]
HIGH, LOW = (contract_of({"metric": "score", "threshold": threshold}) for threshold in (0.9, 0.5))


@pytest.mark.parametrize(
    ("strict", "loose", "said"),
    [
        ({}, {"gate": {"threshold": 0.9}}, "the threshold was lowered from 100% to 90%"),
        ({}, {"gate": {"critical_tags": ()}}, '"critical" was removed'),
        ({"gate": {"tags": {"t": 0.9}}}, {"gate": {"tags": {"t": 0.8}}}, '"t" was lowered from 0.9 to 0.8'),
        ({"gate": {"metrics": {"mrr": 0.9}}}, {}, '"mrr" was removed'),
        ({}, {"gate": {"max_errors": 1}}, "raised from 0 to 1"),
        ({"gate": {"max_newly_failing": 0}}, {}, "`max_newly_failing` was removed"),
        ({"gate": {"max_newly_failing": 0}}, {"gate": {"max_newly_failing": 1}}, "raised from 0 to 1"),
        ({"system": APP}, {"system": replace(APP, ignore=["a+"])}, "`ignore` now keeps a+ out"),
        ({"system": APP}, {"system": replace(APP, watch=["app.py"])}, "`watch` was added"),
        ({"system": SERVER}, {"system": replace(SERVER, version="1")}, "`version` was added"),
        ({"contract": HIGH}, {}, "the contract was removed"),
        ({"contract": HIGH}, {"contract": LOW}, "the contract: "),
        ({"repeat": 2}, {}, "`repeat` was lowered from 2 to 1"),
        ({}, {"system": System(replay="log")}, "switched to `replay`"),
        ({"grader": MODEL}, {}, "the grader was changed"),
    ],
)
def test_loosening_is_held_and_tightening_is_not(strict, loose, said):
    strict, loose = suite_of(**strict), suite_of(**loose)

    assert [said in change for change in find_weakenings(strict, loose)] == [True]
    assert [*find_weakenings(loose, strict), *find_weakenings(strict, strict), *find_weakenings(loose, loose)] == []


@pytest.mark.parametrize(
    ("one", "other", "held"),
    [
        ({"prompts": {"rubric": "a"}}, {"prompts": {"rubric": "b"}}, True),
        ({"prompts": {"rubric": "ab"}}, {"prompts": {"rubric": "AB".lower(), "other": "b"}}, False),
        ({"rubric": ["a"]}, {"rubric": ["b"]}, True),
        ({}, {"grader_prompt": "kind"}, True),
        ({"system": APP}, {"system": System(python="stub.py:answer")}, True),
        ({"system": APP}, {"system": System(command="echo yes")}, True),
        ({}, {"system": System(openai=OpenAI(model="m", base_url="http://127.0.0.1:9/v1"))}, True),
        ({}, {"system": System(openai=OpenAI(model="other"))}, False),
        ({"assert_": [{"equals": 1, "at": "a"}]}, {"assert_": [{"equals": 2, "at": "a"}]}, True),
        ({"assert_": [{"equals": 1, "at": "a"}]}, {"assert_": [{"at": "a", "equals": 1}]}, False),
        ({"grader": MODEL}, {"grader": replace(MODEL, price=Price(input=1, output=1))}, False),
        ({"cases": SIMILAR}, {"cases": SIMILAR, "embeddings": OpenAI(model="blurry")}, True),
        ({"cases": SIMILAR}, {"cases": SIMILAR, "timeout": 5}, False),
        (
            {"cases": [replace(CASE, checks=(Check("words", "w", 1), Check("json", "j", 1)))]},
            {"embeddings": OpenAI(model="e")},
            False,
        ),
    ],
)
def test_a_change_to_what_judges_is_held_in_either_direction(one, other, held):
    one, other = suite_of(**one), suite_of(**other)

    assert [len(list(find_weakenings(*pair))) for pair in ((one, other), (other, one))] == [held, held]


@pytest.mark.parametrize(
    ("change", "how"),
    [
        ({"id": "b", "hash": "other"}, "removed"),
        ({"id": "b"}, "renamed to b"),
        ({"draft": True}, "moved to drafts"),
        ({"hash": "a"}, "edited"),
        ({"hash": "z"}, "edited"),
        ({"repeat": 1}, "edited"),
        ({"tags": ("vip",)}, 'untagged (it lost "critical")'),
        ({"tags": ("critical",)}, 'untagged (it lost "vip")'),
        (
            {
                "tags": ("critical", "vip", "more"),
                "repeat": 3,
                "hash": "HH".lower(),
                "notes": "why",
                "file": "elsewhere",
            },
            None,
        ),
    ],
)
def test_what_was_done_to_a_case(change, how):
    draft = replace(CASE, id="draft", draft=True)

    for rule in ({"gate": {"tags": {"vip": 1}}}, {"contract": contract_of({"metric": "tag.vip", "threshold": 1})}):
        found = touched(suite_of([draft, CASE], **rule), suite_of([replace(CASE, **change)]))
        assert list(found) == ([(CASE, how)] if how else [])


def test_a_passing_case_may_still_be_what_breaks_a_metric():
    rules = [{"metric": "mrr", "threshold": 0.4}, {"metric": "iou", "threshold": 0.7}]
    contract = contract_of(*rules, {"metric": "fuzzy", "baseline": "main", "threshold": 0.1})
    least = floors(suite_of(gate={"metrics": {"mrr": 0.5}}, contract=contract))
    passed, failed, errored = judged("p f e")[0].cases

    def scoring(name, score):
        return shortfall(replace(passed, checks=(CheckResult(name, True, score, ""),)), least)

    assert least == {"mrr": 0.5, "iou": 0.7, "fuzzy": 1}
    assert (shortfall(failed, least), shortfall(errored, least)) == ("fails", "cannot be judged")
    assert (scoring("mrr", 0.5), scoring("ndcg", 0.1)) == (None, None)
    assert scoring("mrr", 0.25) == "scores 0.25 on mrr, which a rule rests on"
