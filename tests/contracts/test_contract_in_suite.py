"""`gate.contract`, and which edits of it the guard must hold."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casewatch.contracts import UsageError
from casewatch.contracts.in_gate import judge_suite, loosened
from casewatch.contracts.parsing import parse_contract


def contract(*rules, suites=("support",), **keys):
    required = [{"name": name, "rules": rules} for name in suites]
    document = {"version": 1, "name": "gate", "required_evals": required, "on_violation": {"action": "block"}, **keys}
    return parse_contract(json.dumps(document), "contract.json", for_suite=True)


def rule(operator=">=", baseline="fixed", **keys):
    return {"metric": "score", "operator": operator, "baseline": baseline, **keys}


def statuses(*arguments):
    return [status for status, _ in judge_suite(*arguments).values()]


def test_previous_and_main_are_different_runs():
    terms = contract(rule(baseline="previous", action="warn"), rule(baseline="main"))
    low, high = {"score": 0.1}, {"score": 0.9}
    assert statuses(terms, "support", {"score": 0.5}, high, low) == ["PASS"]
    assert statuses(terms, "support", {"score": 0.5}, low, high) == ["BLOCK"]
    assert statuses(terms, "support", {"score": 0.5}, low, None) == ["BLOCK"]
    assert statuses(contract(rule(baseline="main"), allow_missing_baseline=True), "support", low, None, None) == []


def test_suites_share_a_contract_and_none_goes_unjudged():
    terms = contract(rule(threshold=0.5), suites=("support", "search"))
    assert [required.name for required in terms.required_evals] == ["support", "search"]
    assert statuses(terms, "search", {"score": 0.5}, None, None) == []
    assert statuses(terms, "billing", {"score": 0.5}, None, None) == ["ERROR"]


def test_with_an_errored_case_each_rule_answers_for_itself(project):
    rules = [rule(threshold=0.9), {**rule("<=", threshold=0), "metric": "failed"}]
    required = [{"name": "s", "rules": rules}]
    project.write(
        "c.json", {"version": 1, "name": "g", "required_evals": required, "on_violation": {"action": "block"}}
    )
    gate = {"threshold": 0.5, "max_errors": 1, "contract": "c.json"}
    project.python_suite("def answer(n):\n    return str(1 // n)", gate=gate)
    rows = [{"id": f"c{index}", "input": n, "exact": "1"} for index, n in enumerate([1] * 8 + [2, 0])]
    project.write("evals/s/rows.jsonl", "\n".join(map(json.dumps, rows)))

    said = {reason["code"]: reason["message"] for reason in project.run().json["reasons"]}

    assert "failed is 1, which is not <= 0" in said["contract"]
    assert "score is 0.8, which is not >= 0.9" in said["errors_decide"]


def test_a_policy_applies_but_may_not_wait_for_signals():
    policy = {"rules": [{"when": {"eval": rule("<", threshold=0.5)}, "then": {"action": "require_approval"}}]}
    assert statuses(contract(suites=(), policy=policy), "any", {"score": 0.4}, None, None) == ["REQUIRES_APPROVAL"]
    with pytest.raises(UsageError, match="no signals"):
        contract(suites=(), policy={"rules": [{"when": {"signal": {}}, "then": {"action": "block"}}]})
    with pytest.raises(UsageError, match='no environment "production"'):
        contract(suites=(), policy={"environments": {"prod": {"default": "block"}}})


@pytest.mark.parametrize(
    ("new", "weaker"),
    [
        (contract(rule(threshold=0.9)), False),
        (contract(rule(">", threshold=0.8, description="Why"), rule("<", threshold=2)), False),
        (contract(rule(threshold=0.7)), True),
        (contract(rule(threshold=0.9, action="require_approval")), True),
        (contract(rule(baseline="main")), True),
        (contract(rule(threshold=0.8), suites=("other",)), True),
        (contract(rule(threshold=0.8), allow_missing_baseline=True), True),
        (contract(rule(threshold=0.8, allow_missing_values=True)), True),
    ],
)
def test_what_counts_as_loosening(new, weaker):
    assert bool(loosened(contract(rule(threshold=0.8)), new)) == weaker


RULES = st.builds(
    rule,
    st.sampled_from(["==", "!=", "<", "<=", ">", ">="]),
    st.sampled_from(["fixed", "main"]),
    threshold=st.integers(-2, 2),
    max_delta=st.integers(-2, 2),
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(RULES, RULES)
def test_a_change_that_is_not_called_loosening_lets_nothing_more_through(before, after):
    old, new = contract(before), contract(after)

    def stops(terms, score):
        return bool(judge_suite(terms, "support", {"score": score}, None, {"score": 0}))

    slips = any(stops(old, half / 2) and not stops(new, half / 2) for half in range(-7, 8))
    assert bool(loosened(old, new)) == (slips or before["baseline"] != after["baseline"])
