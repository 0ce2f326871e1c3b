"""Rules, baselines, actions and the contract's own faults."""

import json

import pytest

from casewatch.cli.validate import validate_contract
from casewatch.contracts import EvalResult, evaluate, format_decision, parse_contract

YAML = """\
version: 1
name: gate
requiredEvals:
  - name: desk
    rules:
      - metric: score
        operator: ">="
        baseline: fixed
        threshold: .75
"""


@pytest.mark.parametrize(
    ("rule", "before", "now", "met"),
    [
        ("m >= 0.4", None, (0.1 + 0.7) / 2, True),
        ("m > 0.4", None, 0.4 + 1e-12, False),
        ("m == 1", None, True, False),
        ("m != 5", None, "5", True),
        ("m >= 5", None, "5", False),
        ("m >= previous 0.05", 0.8, 0.78, True),
        ("m >= previous -0.05", 0.8, 0.75, True),
        ("m >= previous 0.05", 0.8, 0.95, True),
        ("m >= previous 0.05", 0.8, 0.6, False),
        ("m <= main 40", 500, 520, True),
        ("m <= main 40", 500, 600, False),
        ("m == main 40", 500, 459, False),
        ("m != main 40", 500, 459, True),
        ("m == previous", "a", "b", False),
        ("m >= previous", None, 1, False),
    ],
)
def test_a_rule_is_met_or_not(desk, rule, before, now, met):
    desk.contract(rule)
    desk.results(m=now)
    desk.results("before.json", **({} if before is None else {"m": before}))
    done = desk.check("-b before.json")
    assert (done.code, done.violations) == ((0, []) if met else (1, [("m", now)]))


def test_what_is_missing_is_a_violation_that_names_it(desk):
    desk.contract("scroe <= 1", "score >= previous")
    desk.results(score=0.5)
    done = desk.check()
    assert (done.code, done.violations) == (1, [("scroe", "missing"), ("score", 0.5)])
    assert 'did you mean "score"' in done.json["violations"][0]["explanation"]
    desk.results(eval_name="dusk", score=1)
    assert desk.check().violations == [("*", "missing")]


def test_a_first_run_opts_out_of_its_baseline_explicitly(desk):
    desk.contract("score >= previous")
    desk.results(score=0.5)
    assert desk.check("-b absent.json").code == 3
    done = desk.check("-b absent.json --allow-missing-baseline")
    assert done.code == 0
    assert any("which is allowed" in note for note in done.json["notes"])
    desk.results(other=1)
    assert desk.check("--allow-missing-baseline").code == 1


def test_the_worst_action_wins_and_a_warning_is_listed(desk):
    desk.results(a=0, b=0)
    desk.contract("a > 0", on_violation={"action": "warn", "message": "Ask the desk."})
    done = desk.run("check -c contract.json -e results.json")
    assert done.code == 0
    assert "1. [warn] desk: a is 0, which is not > 0" in done.out
    assert "Ask the desk." in done.out
    desk.contract("a > 0", desk.rule("b > 0", action="require_approval"), action="warn")
    assert desk.check().code == 2
    desk.contract("a > 0", desk.rule("b > 0", action="block"), action="warn", eval_name="absent")
    assert desk.check().code == 1


def test_every_result_of_a_name_must_meet_the_rules_and_shards_pair_up(desk):
    desk.contract("score >= 0.5", "score >= previous")
    desk.write("before.json", [{"evalName": "desk", "metrics": {"score": score}} for score in (0.1, 0.9)])
    desk.results("a.json", score=0.1)
    desk.results("b.json", score=0.9)
    done = desk.check("-b before.json", results="a.json b.json")
    assert [(one["file"], one["rule"]["baseline"]) for one in done.json["violations"]] == [("a.json", "fixed")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("threshold", "treshold", 'gate.yaml:9: unknown key "treshold"; did you mean "threshold"?'),
        ("        threshold: .75\n", "", 'gate.yaml:6: the fixed rule on "score" needs a "threshold"'),
        ('">="', '"=>"', 'gate.yaml:7: "required_evals[0].rules[0].operator" cannot be "=>"; choose from ==, !='),
        (".75", "nan", 'gate.yaml:9: "threshold" should be a finite number'),
        (".75", "true", "gate.yaml:9: "),
        ("version: 1", "version: 2", "gate.yaml:1: "),
        ("name: gate", "name: gate\nrequired_evals: []", "are the same key"),
        ("name: gate", "name: gate\nenvironment: prod", 'gate.yaml:3: "environment" cannot be "prod"'),
        (YAML[YAML.index("required") :], "", "would pass anything"),
        (YAML[YAML.index("required") :], "policy: {}", "would pass anything"),
        (YAML[YAML.index("    rules") :], "    rules: []", "needs at least one rule"),
        ("name: gate", "name: gate\nsources: {csv: {metrics: [a, {column: b, as: a}]}}", 'two metrics are named "a"'),
        ("name: gate", "name: gate\npolicy: {rules: [{when: {}, then: {action: pass}}]}", '"when" needs either'),
    ],
)
def test_a_faulty_contract_is_an_error_with_its_place(desk, old, new, message):
    desk.write("gate.yaml", YAML.replace(old, new))
    done = desk.run("check -c gate.yaml --json -e", desk.results(score=1))
    assert (done.code, done.json["status"], done.json["violations"]) == (3, "ERROR", [])
    assert message in done.err


def test_validate_lints_and_strict_makes_errors_of_warnings(desk, capsys):
    def validate(strict=False, path="contract.json"):
        code = validate_contract(path, strict, as_json=True)
        document = json.loads(capsys.readouterr().out)
        return code, *([one["code"] for one in document[key]] for key in ("errors", "warnings")), document

    desk.contract("a >= previous", "b <= main 0")
    lints = ["missing_max_delta", "zero_tolerance", "missing_description"]
    *found, document = validate()
    assert found == [0, [], lints]
    assert (document["contract"]["type"], document["contract"]["totalRules"]) == ("eval-based", 2)
    assert validate(strict=True)[:3] == (1, lints, [])
    desk.contract(description="Twice", required_evals=[{"name": "desk", "rules": [desk.rule("a > 0")]}] * 2)
    assert validate()[:2] == (1, ["duplicate_eval_name"])
    desk.contract({"metric": "a", "operator": ">", "baseline": "fixed"})
    assert validate()[:2] == (1, ["missing_threshold"])
    assert validate(path="absent.yaml")[:2] == (1, ["unreadable"])


def test_from_python_and_the_default_action_is_to_ask():
    decision = evaluate(parse_contract(YAML), [EvalResult("desk", {"score": 0.5})])
    assert format_decision(decision) == (
        "REQUIRES_APPROVAL  gate (version 1): 1 violation\n"
        "  1. [require_approval] desk: score is 0.5, which is not >= 0.75"
    )
