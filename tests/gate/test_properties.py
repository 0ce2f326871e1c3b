"""Properties of the verdict, and worked values of the statistics."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from casewatch.core.model import Case, Gate, Reply, Suite
from casewatch.core.results import CheckResult, Usage
from casewatch.core.settings import SuiteFile, System
from casewatch.core.statistics import mcnemar, percentile, wilson
from casewatch.gate.summary import summarize
from casewatch.gate.verdict import Baselines
from casewatch.runner.case import build_result
from casewatch.runner.judging import make_trial
from casewatch.storage.baseline import make_baseline

USAGE = {"system": Usage(name="system", fingerprint="f")}
TRIALS = {
    "p": make_trial(Reply("right"), (CheckResult("exact", True, 1.0, ""),)),
    "f": make_trial(Reply("wrong"), (CheckResult("exact", False, 0.0, ""),)),
    "e": make_trial(None, (CheckResult("exact", False, 0.0, "", skipped=True),), error="broke"),
}

shares = st.sampled_from([0, 0.25, 0.5, 2 / 3, 0.8, 1])
gates = st.builds(
    Gate,
    threshold=st.none() | shares,
    tags=st.dictionaries(st.just("a"), shares),
    metrics=st.dictionaries(st.just("exact"), shares),
    max_errors=st.integers(0, 3),
    max_newly_failing=st.none() | st.integers(0, 2),
)
rows = st.lists(
    st.tuples(st.text("pppfe", min_size=1, max_size=3), st.sampled_from([("a",), ("a",), ("a", "critical")])),
    min_size=1,
    max_size=8,
)


def concluded(gate, rows, order=None):
    cases = [Case(id=str(n), file="", input="", tags=tags) for n, (_, tags) in enumerate(rows)]
    suite = Suite(name="s", settings=SuiteFile(system=System()), gate=gate, cases=tuple(cases))
    before, _ = summarize(
        suite, [build_result(case, [TRIALS["p"]], gate) for case in cases], USAGE, "full", Baselines()
    )
    results = [
        build_result(case, [TRIALS[t] for t in trials], gate) for case, (trials, _) in zip(cases, rows, strict=True)
    ]
    return summarize(
        suite, [results[n] for n in order] if order else results, USAGE, "full", Baselines(make_baseline(before, "b"))
    )[0]


@given(gates, rows, st.data())
def test_turning_a_pass_into_a_failure_or_an_error_never_improves_the_verdict(gate, rows, data):
    number, letter = data.draw(st.integers(0, len(rows) - 1)), data.draw(st.sampled_from("fe"))
    worse = [(trials.replace("p", letter, n == number), tags) for n, (trials, tags) in enumerate(rows)]

    before, after = concluded(gate, rows), concluded(gate, worse)

    rank = ["PASS", "ERROR", "BLOCK"].index
    assert rank(after.status) >= rank(before.status)
    assert after.score <= before.score


@given(gates, rows)
def test_green_holds_however_the_errors_would_have_gone_and_block_does_too(gate, rows):
    status = concluded(gate, rows).status

    for letter in "pf":
        settled = concluded(gate, [(trials.replace("e", letter), tags) for trials, tags in rows]).status
        assert status in (settled, "ERROR")


@given(gates, rows, st.data())
def test_the_order_of_cases_changes_nothing(gate, rows, data):
    straight, shuffled = concluded(gate, rows), concluded(gate, rows, data.draw(st.permutations(range(len(rows)))))

    assert (shuffled.status, shuffled.metrics, shuffled.tags) == (straight.status, straight.metrics, straight.tags)


def test_concurrency_changes_nothing(project, server):
    project.model_suite(server, gate={"threshold": 0.5})
    cases = [{"id": n, "input": f"q{n % 17}", "rubric": f"Says q{n % 3}", "tags": f"t{n % 4}"} for n in range(40)]
    project.write("evals/s/all.jsonl", "\n".join(map(json.dumps, cases)))

    one, many = (project.run("--fresh", "--concurrency", n) for n in (1, 40))

    assert list(one.statuses.items()) == list(many.statuses.items())
    assert (one.code, one.suite["tags"].keys(), one.json["calls"]) == (
        many.code,
        many.suite["tags"].keys(),
        many.json["calls"],
    )


def test_worked_values():
    assert [round(bound, 2) for bound in wilson(0.8, 20)] == [0.58, 0.92]
    assert (wilson(0, 10)[0], wilson(1, 10)[1]) == (0, 1)
    assert (mcnemar(0, 0), mcnemar(2, 2), mcnemar(5, 0), mcnemar(1, 7)) == (1, 1, 1 / 16, 18 / 256)
    assert mcnemar(476, 147) == pytest.approx(2.1e-41, rel=0.03, abs=0)
    assert [percentile([10, 30, 80, 400], p) for p in (50, 95)] == [30, 400]
