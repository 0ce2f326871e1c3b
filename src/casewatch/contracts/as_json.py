"""A verdict as JSON, in both of Geval's shapes."""

import msgspec

from casewatch.contracts.checking import Verdict
from casewatch.contracts.decision import Decision, Outcome
from casewatch.contracts.formatting import file_notes
from casewatch.contracts.model import camel
from casewatch.contracts.records import now
from casewatch.core.results import worst
from casewatch.core.values import Json


def verdict_json(verdict: Verdict) -> Json:
    parts = [_decision_json(decision) for decision in verdict.decisions]
    name = ", ".join(decision.contract.name for decision in verdict.decisions)
    joined = {key: [item for part in parts for item in part[key]] for key in ("violations", "evals", "policy", "notes")}
    return {
        "schema": 1,
        "status": verdict.status,
        "evaluatedAt": verdict.evaluated_at,
        "contractName": name,
        "contractVersion": 1,
        "contract": {"name": name, "version": 1},
        "summary": verdict.summary,
        **joined,
        "notes": [*joined["notes"], *verdict.notes],
        "contracts": [{key: value for key, value in part.items() if key not in joined} for part in parts],
        "inputs": verdict.inputs,
        "review": verdict.review,
    }


def error_json(message: str) -> Json:
    nothing: Json = {"violations": [], "evals": []}
    return {
        "schema": 1,
        "status": "ERROR",
        "error": True,
        "message": message,
        "summary": message,
        "evaluatedAt": now(),
        **nothing,
    }


def _decision_json(decision: Decision) -> Json:
    contract = decision.contract
    evals: dict[str, list[Outcome]] = {}
    for outcome in decision.outcomes:
        evals.setdefault(outcome.eval_name, []).append(outcome)
    return {
        "name": contract.name,
        "version": contract.version,
        "status": decision.status,
        "summary": decision.summary,
        "environment": decision.environment,
        "message": contract.on_violation.message if decision.violations else None,
        "violations": [_outcome_json(outcome, decision) for outcome in decision.violations],
        "evals": [
            {
                "name": name,
                "status": worst(one.status for one in outcomes),
                "rules": [_rule_json(one) | _outcome_json(one, decision) | {"passed": one.met} for one in outcomes],
            }
            for name, outcomes in evals.items()
        ],
        "policy": [{"contract": contract.name, **msgspec.structs.asdict(step)} for step in decision.policy],
        "notes": file_notes(decision),
        "results": decision.results,
    }


def _rule_json(outcome: Outcome) -> dict[str, Json]:
    return {camel(key): value for key, value in msgspec.to_builtins(outcome.rule).items()}


def _outcome_json(outcome: Outcome, decision: Decision) -> dict[str, Json]:
    known = {"baselineValue": outcome.reference, "delta": outcome.delta, "file": outcome.file}
    return {
        "evalName": outcome.eval_name,
        "rule": _rule_json(outcome),
        "actualValue": "missing" if outcome.actual is None else outcome.actual,
        "explanation": outcome.explanation,
        **{key: value for key, value in known.items() if value is not None},
        "action": outcome.action,
        "contract": decision.contract.name,
    }
