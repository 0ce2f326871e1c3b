"""Policies, environments and signals."""

import pytest


def when(desk, words, action):
    return {"when": {"eval": desk.rule(words)}, "then": {"action": action}}


def test_the_first_match_decides_then_the_environments_default(desk):
    environments = {"pre_prod": {"default": "block", "rules": [when(desk, "score >= 0.9", "pass")]}, "production": {}}
    rules = [when(desk, "score < 0.2", "require_approval"), when(desk, "score < 0.3", "block")]
    desk.contract(policy={"rules": rules, "environments": environments})
    for score, environment, code in [
        (0.1, "pre_prod", 2),
        (0.5, "pre_prod", 1),
        (0.9, "pre_prod", 0),
        (0.5, "production", 0),
    ]:
        desk.results(score=score)
        done = desk.check(f"--env {environment}")
        assert (done.code, done.violations) == (code, [])
    explained = desk.run("explain -c contract.json -e results.json --env pre_prod")
    assert explained.code == 1
    assert "[matched, BLOCK] policy.environments.pre_prod.default" in explained.out


@pytest.mark.parametrize(
    ("named", "flag", "code"),
    [("production", "--env prod", 3), ("prod", "", 3), ("production", "--env staging", 0), ("production", "", 1)],
)
def test_a_mistyped_environment_skips_nothing(desk, named, flag, code):
    desk.contract(policy={"rules": [when(desk, "score < 0", "block")], "environments": {named: {"default": "block"}}})
    desk.results(score=1)
    assert desk.check(flag).code == code


def test_a_policy_does_not_switch_off_required_evals(desk):
    desk.contract("score >= 0.8", policy={"rules": [when(desk, "score >= 0.1", "pass")]})
    desk.results(score=0.5)
    assert desk.check().code == 1


@pytest.mark.parametrize(
    ("rules", "code"),
    [
        ([("absent < 1", "block")], 1),
        ([("absent < 1", "require_approval")], 2),
        ([("absent < 1", "require_approval"), ("score < 1", "block")], 1),
        ([("absent > 0", "pass")], 2),
        ([("score >= previous", "pass")], 2),
        ([("model < 1", "block")], 1),
    ],
)
def test_a_condition_without_its_data_is_a_failure(desk, rules, code):
    desk.contract(policy={"rules": [when(desk, *rule) for rule in rules]}, action="warn")
    desk.results(score=0.5, model="heron")
    done = desk.check()
    assert done.code == code
    assert done.json["policy"][0]["result"] == "unknown"


@pytest.mark.parametrize(("score", "code"), [(0.8, 0), (0.76, 0), (0.99, 0), (0.7, 1)])
def test_a_relative_condition_blocks_only_beyond_its_tolerance(desk, score, code):
    desk.contract(policy={"rules": [when(desk, "score < previous 0.05", "block")]})
    desk.results("before.json", score=0.8)
    desk.results(score=score)
    assert desk.check("-b before.json").code == code


@pytest.mark.parametrize("rule", [("score < 0.5", "block"), ("score >= 0.5", "pass")])
def test_a_good_result_does_not_hide_a_bad_one(desk, rule):
    default = "pass" if rule[1] == "block" else "block"
    desk.contract(policy={"environments": {"production": {"default": default, "rules": [when(desk, *rule)]}}})
    desk.results("good.json", score=1)
    desk.results("bad.json", eval_name="other", score=0)
    assert [desk.check(results=files).code for files in ("good.json", "good.json bad.json")] == [0, 1]


@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        ({"type": "risk_flag"}, True),
        ({"type": "human_review"}, False),
        ({"name": "other"}, False),
        ({"field": "level", "operator": "==", "value": "high"}, True),
        ({"field": "level", "operator": "!=", "value": "high"}, False),
        ({"field": "open", "operator": "==", "value": "true"}, True),
        ({"field": "count", "operator": "==", "value": 12}, True),
        ({"field": "count", "operator": ">", "value": 5}, True),
        ({"field": "absent", "operator": "!=", "value": 1}, False),
    ],
)
def test_signals(desk, condition, matches):
    desk.contract(policy={"rules": [{"when": {"signal": condition}, "then": {"action": "block", "reason": "Risky"}}]})
    desk.results(score=1)
    signal = {"type": "risk_flag", "name": "tax", "value": {"level": "high", "open": True}, "metadata": {"count": "12"}}
    for layout in (signal, [signal], {"signals": [signal]}):
        done = desk.check(f"--signals {desk.write('signals.json', layout)}")
        assert (done.code, done.json["summary"] == "Risky") == (int(matches), matches)


def test_a_mistyped_signal_is_an_error(desk):
    desk.contract("score > 0")
    desk.results(score=1)
    done = desk.check(f"--signals {desk.write('signals.json', [{'type': 'risk-flag', 'name': 'tax'}])}")
    assert done.code == 3
    assert 'did you mean "risk_flag"' in done.err


def test_an_eval_whose_column_is_blank_is_not_passed_over(desk):
    sources = {"csv": {"metrics": ["score"], "evalName": "suite"}}
    desk.contract(policy={"rules": [when(desk, "score < 0.5", "block")]}, sources=sources)
    assert desk.check(results=desk.write("r.csv", "suite,score\na,1\nb,\n")).code == 1
