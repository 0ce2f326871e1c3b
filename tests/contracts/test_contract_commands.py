"""What `check` prints and writes, approvals, and diffs."""

import hashlib
import subprocess
import sys
from xml.etree import ElementTree

import pytest


def test_json_has_both_of_gevals_shapes(desk):
    desk.contract("score >= previous 0.05", "score > 0")
    desk.results(score=0.5)
    document = desk.check(f"-b {desk.results('before.json', score=0.75)}").json
    assert (document["contractName"], document["contract"]) == ("gate", {"name": "gate", "version": 1})
    (violation,) = document["violations"]
    assert violation["rule"] == {"metric": "score", "operator": ">=", "baseline": "previous", "maxDelta": 0.05}
    assert (violation["evalName"], violation["baselineValue"], violation["delta"]) == ("desk", 0.75, -0.25)
    (evaluated,) = document["evals"]
    assert (evaluated["status"], [rule["passed"] for rule in evaluated["rules"]]) == ("BLOCK", [False, True])


@pytest.mark.parametrize(
    "words", ["check -c contract.json", "check -c c -e r --adapter other", "check -c c -e r -b a b"]
)
def test_bad_usage_is_an_error_and_not_a_block(desk, words):
    done = desk.run(f"{words} --json")
    assert (done.code, done.json["status"], done.json["violations"]) == (3, "ERROR", [])


def test_of_several_contracts_the_worst_wins(desk):
    desk.contract("score >= 0.9", action="require_approval")
    source = {"metrics": ["wait"], "evalName": {"fixed": "load"}}
    desk.contract("wait < 5", file="load.json", eval_name="load", name="load", sources={"csv": source})
    desk.results(score=0.5)
    desk.write("load.csv", "id,wait\na,9")
    done = desk.check("-c load.json", results="results.json load.csv")
    assert (done.code, done.violations) == (1, [("score", 0.5), ("wait", 9)])
    assert [one["status"] for one in done.json["contracts"]] == ["REQUIRES_APPROVAL", "BLOCK"]


def test_the_record_has_the_hashes_and_an_error_replaces_it(desk, monkeypatch):
    monkeypatch.setenv("GITHUB_SHA", "abc123")
    desk.contract("score > 0")
    desk.results(score=1)
    desk.check(f"-b {desk.results('before.json', score=0)}")
    record = desk.read("geval-decision.json")
    assert (record["decision"], record["commit"]) == ("PASS", "abc123")
    for key, file in {
        "policy_hash": "contract.json",
        "eval_hash": "results.json",
        "baseline_hash": "before.json",
    }.items():
        assert record["inputs"][key] == hashlib.sha256((desk.folder / file).read_bytes()).hexdigest()
    desk.check("--junit out.xml", results="absent.json")
    assert desk.read("geval-decision.json")["decision"] == "ERROR"
    assert ElementTree.parse("out.xml").getroot().get("errors") == "1"
    assert desk.run("approve -r Fine").code == 3
    assert desk.check("--junit results.json").code == 3
    assert desk.read("results.json")["metrics"] == {"score": 1}


def test_text_stays_text_in_junit_and_in_the_log(desk):
    name = "<b>\x1b[31m\n::error::"
    desk.contract("a > 0", "a > 0", desk.rule("a > 0", action="warn"), "a < 1", eval_name=name)
    desk.results(eval_name=name, a=0)
    done = desk.run("check -c contract.json -e results.json --junit out.xml")
    assert "\x1b" not in done.out
    assert "\n::" not in done.out
    cases = ElementTree.parse("out.xml").findall("testsuite/testcase")
    assert [case[0].tag for case in cases] == ["failure", "failure", "skipped", "system-out"]
    assert len({case.get("name") for case in cases}) == 4


@pytest.fixture
def held(desk):
    desk.contract("score >= 0.9", action="require_approval")
    desk.results(score=0.5)
    assert desk.check().code == 2
    return desk


def test_an_approval_lifts_exactly_what_was_approved(held):
    assert held.run("approve --by release-team -r", "Read the failures").code == 0
    done = held.check("--junit out.xml")
    assert (done.code, done.violations, done.json["review"]["by"]) == (0, [("score", 0.5)], "release-team")
    assert ElementTree.parse("out.xml").getroot().get("failures") == "0"
    for more in ("-b results.json", "--env staging", f"--signals {held.write('signals.json', [])}"):
        assert held.check(more).code == 2
    held.results(score=0.4)
    done = held.check()
    assert done.code == 2
    assert "differs in the results" in done.json["notes"][0]
    held.results(score=0.5)
    held.contract("score >= 0.8", action="require_approval")
    assert held.check().code == 2


def test_no_approval_lifts_a_block(held):
    held.contract("score >= 0.9")
    inputs = held.check().json["inputs"]
    assert held.run("approve -r Fine").code == 3
    written = {"decision": "approved", "by": "x", "reason": "y", "timestamp": "2027-01-02T10:00:00Z", "inputs": inputs}
    held.write("geval-approval.json", written)
    assert held.check().code == 1


def test_an_approval_without_hashes_counts_for_nothing(held):
    held.write(
        "geval-approval.json", {"decision": "approved", "by": "x", "reason": "y", "timestamp": "2027-01-02T10:00:00Z"}
    )
    assert held.check().code == 2


def test_the_latest_answer_stands(held):
    held.run("approve -r Fine -o yes.json -c contract.json -e results.json")
    assert [held.check(more).code for more in ("", "--approval yes.json")] == [2, 0]
    held.run("reject -r Worse")
    assert held.check("--approval yes.json").code == 1
    held.run("approve -r Mended")
    assert held.check().code == 0


def test_diff_knows_which_way_is_better(desk):
    before = {"pass_rate": 0.9, "sentiment": 0.9, "errorRate": 0.2, "wait": 5, "same": 0.4, "gone": 1, "model": "a"}
    after = {"pass_rate": 0.8, "sentiment": 0.8, "errorRate": 0.1, "wait": 4, "same": (0.1 + 0.7) / 2, "model": "b"}
    desk.write("a.json", [{"evalName": "desk", "metrics": before}, {"evalName": "old", "metrics": {}}])
    desk.results("b.json", **after, added=1)

    def improved(more=""):
        done = desk.run(f"diff -p a.json -c b.json --json {more}")
        assert (done.code, done.json["stats"]["unchanged"], done.json["stats"]["new"]) == (1, 1, 1)
        assert done.json["diffs"][1]["metrics"][0]["metric"] == "*"
        return [one["metric"] for one in done.json["diffs"][0]["metrics"] if one["direction"] == "improved"]

    assert improved() == ["errorRate"]
    assert improved(f"--contract {desk.contract('wait <= 9')}") == ["errorRate", "wait"]
    assert improved("--lower-is-better wait --higher-is-better errorRate") == ["wait"]
    assert desk.run("diff b.json b.json").code == 0
    assert desk.run("diff a.json b.json --lower-is-better wiat").code == 3


@pytest.mark.parametrize("command", ["diff", "contract-diff"])
def test_a_diff_of_contracts_sees_sources_and_policy(desk, command):
    def contract(file, threshold, aggregate, default):
        sources = {"csv": {"metrics": [{"column": "a", "aggregate": aggregate}]}}
        policy = {"environments": {"pre_prod": {"default": default}}}
        return desk.contract(f"a >= {threshold}", "a < 9", file=file, sources=sources, policy=policy)

    old, new = contract("old.json", 0.8, "min", "block"), contract("new.json", 0.7, "max", "pass")
    done = desk.run(f"{command} -p {old} -c {new} --json")
    assert (done.code, len(done.json["loosened"])) == (1, 3)
    assert [tuple(one.values()) for one in done.json["diffs"]] == [
        ("sources.csv.metrics.a.aggregate", "min", "max"),
        ("requiredEvals.desk.rules.a.threshold", 0.8, 0.7),
        ("policy.environments.pre_prod.default", "block", "pass"),
    ]
    assert desk.run(f"{command} {old} {old}").code == 0


def test_a_whole_process_reads_a_pipe_and_loads_nothing_heavy(desk):
    desk.contract("score >= 0.9", sources={"csv": {"metrics": ["score"], "evalName": {"fixed": "desk"}}})
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "casewatch",
        "check",
        "-c",
        "contract.json",
        "-e",
        "/dev/stdin",
    ]
    done = subprocess.run(command, input="id,score\na,0.5\n", text=True, capture_output=True)
    assert (done.returncode, done.stdout.split()[0]) == (1, "BLOCK")
    assert not {"asyncio", "duckdb", "jinja2", "openai"} & set(done.stderr.split())


def test_a_new_json_source_may_weaken_the_gate(desk):
    desk.contract("score >= 1", file="old.json")
    desk.contract("score >= 1", sources={"json": {"metrics": ["score"]}})
    assert desk.run("diff old.json contract.json --json").json["loosened"] == ["the sources are changed"]
