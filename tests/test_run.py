"""The main job: cases to a verdict and reports."""

import json

import duckdb


def test_all_three_expectations_and_a_second_run_that_calls_nothing(project, server):
    project.model_suite(server, gate={"threshold": "75%"})
    project.case("exact", input="refund", exact="refund")
    project.case(
        "refunds/asserted", input="Within 30 days", assert_=[{"contains": "30 DAYS"}, {"not_contains": "sure"}]
    )
    project.case("refunds/graded", input="so sorry", rubric=["Says sorry"], tags="tone")
    project.case("refunds/rude", input="go away", rubric=["Says away", "Says sorry"], tags="Tone")

    first = project.run()

    assert (first.code, first.json["status"], first.json["partial"]) == (0, "PASS", False), first.text
    assert first.json["calls"] == {"system": 4, "grader": 2, "cached": 0}
    assert (first.suite["score"], first.suite["passed"], first.suite["failed"]) == (0.75, 3, 1)
    assert {tag: (s["passed"], s["total"]) for tag, s in first.suite["tags"].items()} == {
        "refunds": (2, 3),
        "tone": (1, 2),
    }
    assert [check["passed"] for check in first.cases["refunds/rude"]["checks"]] == [True, False]
    assert json.loads(project.read("reports/latest/results.json")) == first.json
    assert server.seen[0].body.keys() == {"model", "messages"}

    second = project.run()

    assert second.json["calls"] == {"system": 0, "grader": 0, "cached": 6}
    assert len(server.seen) == 6
    for name, case in first.cases.items():
        assert second.cases[name] == case | {"cached_at": second.cases[name]["cached_at"]}
    with duckdb.connect(project.root / "reports/history.duckdb", read_only=True) as db:
        assert db.execute("SELECT score FROM tag_scores WHERE tag = 'tone'").fetchall() == [(0.5,), (0.5,)]
    assert project.casewatch("report", "--json").json == second.json
