"""What a check writes for programs: JSON in both of Geval's shapes, JUnit XML, and the record of its decision."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from casewatch.contracts.checking import Verdict
from casewatch.contracts.decision import WHOLE_EVAL, Decision, Outcome, rule_in_words
from casewatch.contracts.formatting import file_notes, subject
from casewatch.contracts.model import camel
from casewatch.contracts.records import RECORD, DecisionRecord, commit, now, save
from casewatch.core.errors import UsageError
from casewatch.core.files import write_whole
from casewatch.core.results import Status, worst
from casewatch.core.values import Json
from casewatch.formats.junit import JunitCase, JunitSuite, junit_xml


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
    error = {"status": "ERROR", "error": True, "message": message, "summary": message}
    return {"schema": 1, **error, "evaluatedAt": now(), "violations": [], "evals": []}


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
        "evals": [_eval_json(name, outcomes, decision) for name, outcomes in evals.items()],
        "policy": [{"contract": contract.name, **msgspec.structs.asdict(step)} for step in decision.policy],
        "notes": file_notes(decision),
        "results": decision.results,
    }


def _eval_json(name: str, outcomes: list[Outcome], decision: Decision) -> Json:
    rules = [_rule_json(one) | _outcome_json(one, decision) | {"passed": one.met} for one in outcomes]
    return {"name": name, "status": worst(one.status for one in outcomes), "rules": rules}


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


def verdict_junit(verdict: Verdict) -> bytes:
    """A test for each rule and for the policy. The file has a failure exactly when the verdict is not PASS."""

    def case(name: str, status: Status, message: str, warning: bool = False) -> JunitCase:
        if status == "PASS" and not warning:
            return JunitCase(name, details=message)
        return JunitCase(name, "failure" if status != "PASS" and verdict.status != "PASS" else "skipped", message)

    suites = []
    for decision in verdict.decisions:
        cases = []
        for one in decision.outcomes:
            rule = "is present" if one.rule.metric == WHOLE_EVAL else rule_in_words(one.rule)
            message = one.explanation if one.met else f"[{one.action}] {one.explanation}"
            cases.append(case(f"{subject(one, decision)}: {rule}", one.status, message, warning=not one.met))
        if decision.contract.policy:
            steps = [step for step in decision.policy if step.result != "no match"]
            message = "; ".join(step.explanation for step in steps) or "no policy rule matched"
            cases.append(case("policy", worst(step.status for step in steps), message))
        suites.append(JunitSuite(decision.contract.name, cases))
    if verdict.review:
        suites.append(JunitSuite("review", [case(verdict.review.decision, verdict.status, verdict.summary)]))
    return junit_xml(suites)


def check_and_record(check: Callable[[], Verdict], record: str | None, junit: str | None) -> tuple[Verdict, str | None]:
    """The verdict, once it is written down; and a warning if the record's default place cannot be written."""
    try:
        verdict = check()
    except UsageError as error:
        # An earlier PASS must not stay behind as though it were this check's.
        failure = DecisionRecord(commit=commit(), decision="ERROR", reason=str(error), timestamp=now())
        with suppress(OSError):
            save(failure, record or RECORD)
            if junit:
                suite = JunitSuite("casewatch", [JunitCase("check", "error", str(error))])
                write_whole(Path(junit), junit_xml([suite]))
        raise
    if junit:
        write_whole(Path(junit), verdict_junit(verdict))
    try:
        save(verdict.record, record or RECORD)
    except OSError as error:
        if record:
            raise
        return verdict, f"{RECORD} cannot be written: {error.strerror}; choose another place with --record"
    return verdict, None
