"""Other tools' JSON, and our own."""

from pathlib import Path

import msgspec
import pytest

from casewatch.contracts import UsageError, load_results
from casewatch.core.results import Reason, Run, SuiteResult, Usage


def test_promptfoo_as_it_writes_today():
    # Written by promptfoo 0.126 with its echo provider, and trimmed. It reported 2 passed, 2 failed and 1 error.
    (result,) = load_results(Path(__file__).with_name("promptfoo_with_failures.json"))
    wanted = {"pass_rate": 0.4, "total_tests": 5, "failed_tests": 3, "avg_score": 0.5, "avg_day": 0.5}
    assert {key: result.metrics[key] for key in wanted} == wanted


@pytest.mark.parametrize(
    ("layout", "name", "metrics"),
    [
        (
            {
                "results": [{"success": True, "latencyMs": 5, "cost": 2}, {"success": False}],
                "stats": {"tokenUsage": {"total": 7}},
            },
            "promptfoo",
            {"pass_rate": 0.5, "fail_rate": 0.5, "total_tests": 2, "passed_tests": 1, "failed_tests": 1}
            | {f"{key}_latency_ms": 5 for key in ("avg", "p50", "p95", "p99")}
            | {"avg_cost": 2, "total_cost": 2, "total_tokens": 7},
        ),
        (
            {
                "aggregate_feedback": {"a": 0.6, "b": 0},
                "examples": [{}],
                "results": [
                    {"execution_time": 2, "feedback": [{"key": "a", "score": 1}, {"key": "b", "score": True}]},
                    {},
                ],
            },
            "langsmith",
            {"a": 0.6, "b": 0, "avg_b": 1, "avg_execution_time": 2, "total_examples": 2, "dataset_size": 1},
        ),
        (
            {"dataset": "d", "summary": {"total": 4, "passed": 0}, "metrics": {"f1": 0.5, "model": "x"}},
            "d",
            {"f1": 0.5, "total_examples": 4, "passed_examples": 0, "pass_rate": 0, "fail_rate": 1},
        ),
        (
            {"results": [{"passed": True, "scores": {"s": 1}}, {"passed": False, "scores": {"s": 0}}, {}]},
            "openevals",
            {"avg_s": 0.5, "min_s": 0, "max_s": 1, "pass_rate": 0.5, "fail_rate": 0.5}
            | {"total_examples": 2, "passed_examples": 1, "failed_examples": 1},
        ),
        (
            {
                "evalName": "g",
                "metrics": {"a": "5", "b": True},
                "examples": [],
                "timestamp": "2027-01-02T10:00:00+01:00",
            },
            "g",
            {"a": "5", "b": True},
        ),
    ],
)
def test_each_layout_is_detected(desk, layout, name, metrics):
    (result,) = load_results(desk.write("r.json", layout))
    assert (result.eval_name, result.metrics) == (name, metrics)


@pytest.mark.parametrize(
    ("layout", "adapter", "message"),
    [
        ({"rows": []}, None, "not the output of a known tool"),
        ({"evalName": "g", "metrics": {"a": None}}, None, "metrics.a"),
        ({"evalName": "g", "metrics": {}}, "promptfoo", '"results" is missing'),
        ({"results": [{"success": True}, {"score": 1}]}, None, "results[1].success"),
        ("", None, "empty"),
    ],
)
def test_what_fits_no_layout_is_an_error(desk, layout, adapter, message):
    with pytest.raises(UsageError) as error:
        load_results(desk.write("r.json", layout), adapter=adapter)
    assert message in str(error.value)


def test_openevals_as_its_evaluators_return(desk):
    def result(key, score):
        return {"key": key, "score": score, "comment": None, "metadata": None}

    rows = [result("exact_match", True), result("exact_match", False), [result("a", True), result("b", True)]]
    (run,) = load_results(desk.write("r.json", rows))
    assert (run.eval_name, run.gaps) == ("openevals", {})
    assert (run.metrics["avg_exact_match"], run.metrics["pass_rate"]) == (0.5, 0.75)
    (run,) = load_results(desk.write("r.json", result("score", 0.2)), adapter="openevals")
    assert run.metrics == {"avg_score": 0.2, "min_score": 0.2, "max_score": 0.2}


# As langsmith 0.18.5 flattens an experiment for `to_pandas()`.
FRAME = [
    {"inputs.q": "a", "error": None, "feedback.correct": True, "feedback.tone": "calm", "execution_time": 1, "id": "1"},
    {"inputs.q": "b", "error": None, "feedback.correct": 0.5, "feedback.tone": "rude", "execution_time": 3, "id": "2"},
]


@pytest.mark.parametrize(
    "layout",
    [
        FRAME,
        {column: {str(index): row[column] for index, row in enumerate(FRAME)} for column in FRAME[0]},
        {"columns": list(FRAME[0]), "index": [0, 1], "data": [list(row.values()) for row in FRAME]},
        {"schema": {}, "data": FRAME},
        dict(enumerate(FRAME)),
        [{"run": {}, "evaluation_results": {"results": [{"key": "correct", "score": score}]}} for score in (1, 0.5)],
    ],
)
def test_langsmith_as_it_is_saved(desk, layout):
    (run,) = load_results(desk.write("r.json", layout))
    assert (run.eval_name, run.metrics["avg_correct"], run.metrics["total_examples"]) == ("langsmith", 0.75, 2)


def test_a_mean_that_leaves_out_crashed_rows_meets_no_rule(desk):
    desk.write("results.json", [*FRAME, {"error": "RateLimitError", "feedback.correct": None}])
    desk.contract("avg_correct >= 0.7", "error_rate <= 0.5", eval_name="langsmith")
    assert desk.check().violations == [("avg_correct", 0.75)]
    desk.contract(desk.rule("avg_correct >= 0.7", allow_missing_values=True), eval_name="langsmith")
    assert desk.check().code == 0


def test_deepeval_as_it_saves_a_run(desk):
    def case(success, **metric):
        return {"name": "t", "input": "q", "success": success, "metricsData": [{"name": "Tone [GEval]", **metric}]}

    saved = {"testCases": [case(True, score=0.9)], "conversationalTestCases": [case(False, score=0.1)]}
    for layout in (saved, {"testRunData": saved}):
        (run,) = load_results(desk.write(".latest_test_run.json", layout))
        assert (run.eval_name, run.metrics["pass_rate"], run.metrics["avg_tone_geval"]) == ("deepeval", 0.5, 0.5)
    saved["testCases"].append(case(False, error="timed out"))
    (run,) = load_results(desk.write("r.json", saved))
    assert (run.metrics["failed_tests"], "ended in an error" in run.gaps["avg_tone_geval"]) == (2, True)
    with pytest.raises(UsageError, match="latest_run_full"):
        load_results(desk.write("r.json", {"testRunLink": "https://a.example"}))


def our_run(metrics=None, **keys):
    suite = SuiteResult(
        name="desk",
        status="PASS",
        score=1,
        total=2,
        passed=2,
        failed=0,
        errors=0,
        interval=(0.3, 1),
        threshold=1,
        tags={},
        metrics=metrics or {"score": 1.0},
        system=Usage(name="python", fingerprint=None),
    )
    return msgspec.to_builtins(Run(**{"status": "PASS", "suites": (suite,), **keys}))


@pytest.mark.parametrize(
    "sources", [{}, {"json": {"metrics": ["score"], "evalName": "name", "json": {"resultsPath": "suites"}}}]
)
@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({}, 0),
        ({"partial": True}, 3),
        ({"status": "ERROR"}, 3),
        ({"status": "BLOCK", "reasons": (Reason("errors", "desk", "3 errors", "ERROR"),)}, 3),
    ],
)
def test_our_own_results_count_only_when_whole(desk, sources, keys, code):
    desk.contract("score >= 0.9", sources=sources)
    desk.write("results.json", our_run(**keys))
    assert desk.check().code == code


def test_our_tags_and_checks_are_scores_whatever_they_are_called(desk):
    for file, value in (("a.json", 0.5), ("b.json", 1)):
        desk.write(file, our_run({"tag.errors": value, "max_cost": value, "errors": 1 - value}))
    assert desk.run("diff a.json b.json --json").json["stats"]["improved"] == 3


def test_an_experiment_is_named_as_one(desk):
    suites = [{"name": "desk", "total": 1, "metrics": {"score": 1}}]
    desk.write("results.json", {"schema": 1, "status": "PASS", "classification": "experiment", "suites": suites})
    desk.contract("score >= 1")
    assert "was an experiment" in desk.check().json["notes"][0]


def test_results_of_the_first_release_are_still_read():
    (result, *_) = load_results(Path(__file__).parents[1] / "samples" / "v1" / "results.json")
    assert 0 <= result.metrics["score"] <= 1
