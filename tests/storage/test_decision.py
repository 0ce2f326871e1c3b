"""EvalGate's fields in results.json."""

import json

import pytest
from model_server import Raw

from casewatch.core.results import Flags, Run
from casewatch.storage.decision import decision


def told(done):
    return done.json["classification"], done.json["releaseDecision"]


@pytest.mark.slow
def test_the_class_follows_the_verdict_and_the_baseline(project, server):
    project.model_suite(server, gate={"threshold": 0.3}, retries=0)
    project.case("a", input="a", exact="a", tags="critical")
    project.case("b", input="b", exact="B")
    project.case("c", input="c", exact="c")

    first = project.run()
    evidence = first.json["evidenceSummary"]

    assert told(first) == ("behavioral_change", "evaluate")
    assert [name for name, part in evidence.items() if part["status"] == "measured"] == [*evidence]
    assert evidence["protectedSlices"]["measurements"] == [{"name": "s critical cases", "value": 1, "passed": True}]
    assert evidence["cost"]["measurements"] == [{"name": "s system", "value": 330, "unit": "tokens"}]

    baseline = project.write("baseline.json", first.json)
    for answers, wanted in [
        ({"b": "B"}, ("improvement", "promote")),
        ({"b": "B", "c": "x"}, ("tradeoff", "policy_review")),
        ({"a": "x"}, ("regression", "block")),
        ({"a": Raw("no", 400)}, ("infrastructure_failure", "inconclusive")),
    ]:
        server.answer = lambda seen, answers=answers: answers.get(seen.text, seen.text)
        assert told(project.run("--fresh", "--baseline", baseline)) == wanted

    part = project.run("s/c")

    assert told(part) == ("inconclusive", "inconclusive")
    assert part.json["evidenceSummary"]["quality"]["measurements"] == [{"name": "s score", "candidate": 1}]
    assert [part.json["evidenceSummary"][name]["status"] for name in ("cost", "protectedSlices")] == [
        "not_measured"
    ] * 2


def test_a_run_that_never_began_measured_nothing(project):
    project.python_suite()

    assert project.run().code == 3

    results = json.loads(project.read("reports/latest/results.json"))
    assert results["classification"] == "infrastructure_failure"
    assert [set(part) for part in results["evidenceSummary"].values()] == [{"status", "reason"}] * 5


@pytest.mark.parametrize(
    ("run", "wanted"),
    [(Run(status="REQUIRES_APPROVAL"), "policy_review"), (Run(status="PASS", flags=Flags({"a": "b"})), "compare")],
)
def test_a_held_run_and_an_experiment(run, wanted):
    assert decision(run)["releaseDecision"] == wanted
