"""A verdict as text, as JSON in both of Geval's shapes, and as JUnit XML."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from casewatch.contracts.checking import Verdict
from casewatch.contracts.decision import WHOLE_EVAL, Decision, Outcome, rule_in_words, shown
from casewatch.contracts.model import STATUS, camel
from casewatch.contracts.parsing import comparisons
from casewatch.contracts.records import now
from casewatch.results import Status, worst
from casewatch.values import Json
from casewatch.words import plural

_COLOURS = {"PASS": "green", "REQUIRES_APPROVAL": "yellow", "BLOCK": "red", "ERROR": "red"}
_NEXT_STEPS = {
    "BLOCK": "Mend what failed, or change the contract in review. To see every rule: casewatch explain",
    "REQUIRES_APPROVAL": 'Someone must answer, and then check again: casewatch approve --reason "..." (or: reject)',
}


class Line(NamedTuple):
    text: str
    colour: str | None = None


def format_decision(decision: Decision | Verdict, explain: bool = False) -> str:
    """What `check` prints, or with `explain` what `explain` prints, without colour."""
    lines = verdict_lines(decision, explain) if isinstance(decision, Verdict) else _decision_lines(decision, explain)
    return "\n".join(line.text for line in lines)


def verdict_lines(verdict: Verdict, explain: bool = False, verbose: bool = False) -> Iterator[Line]:
    for index, decision in enumerate(verdict.decisions):
        if index:
            yield Line("")
        yield from _decision_lines(decision, explain, verbose)
    yield from (Line(f"note: {note}") for note in verdict.notes)
    if verdict.review or len(verdict.decisions) > 1:
        yield Line(f"\n{verdict.status}  {verdict.summary}", _COLOURS[verdict.status])
    if verbose:
        yield Line(f"\nEvaluated at {verdict.evaluated_at:%Y-%m-%d %H:%M:%S} UTC, in {verdict.inputs.environment}.")
    if verdict.status in _NEXT_STEPS and (verbose or verdict.status == "REQUIRES_APPROVAL"):
        yield Line(_NEXT_STEPS[verdict.status])


def _decision_lines(decision: Decision, explain: bool, verbose: bool = False) -> Iterator[Line]:
    contract = decision.contract
    title = f"{contract.name} (version {contract.version})"
    yield Line(f"{decision.status}  {title}: {decision.summary}", _COLOURS[decision.status])
    for number, outcome in enumerate(decision.violations, 1):
        yield Line(f"  {number}. [{outcome.action}] {_subject(outcome, decision)}: {outcome.explanation}")
        if outcome.rule.description:
            yield Line(f"     {outcome.rule.description}")
    for step in decision.policy:
        if step.status != "PASS" and step.explanation not in decision.summary:
            yield Line(f"  {step.rule} gives {step.status}: {step.explanation}")
    if decision.violations and contract.on_violation.message:
        yield Line(f"  {contract.on_violation.message}")
    yield from (Line(f"note: {note}") for note in _notes(decision))
    if explain:
        yield from _explanation(decision, verbose)


def _explanation(decision: Decision, verbose: bool) -> Iterator[Line]:
    if decision.outcomes:
        yield Line("\nRules")
    for outcome in decision.outcomes:
        mark, colour = (
            ("met", "green") if outcome.met else (outcome.action, "yellow" if outcome.action != "block" else "red")
        )
        yield Line(f"  [{mark}] {_subject(outcome, decision)}: {outcome.explanation}", colour)
        if verbose and outcome.met and outcome.rule.description:
            yield Line(f"     {outcome.rule.description}")
    if decision.contract.policy:
        yield Line(f"\nPolicy, in {decision.environment}")
        for step in decision.policy:
            effect = "" if step.result == "no match" else f", {step.status}"
            yield Line(
                f"  [{step.result}{effect}] {step.rule}: {step.explanation}", _COLOURS[step.status] if effect else None
            )
    for title, results in (("Results", decision.results), ("Baseline", decision.baselines)):
        yield Line(f"\n{title}{'' if results else ': none'}")
        for result in results:
            facts = (result.file, result.run_id and f"run {result.run_id}", result.rows and plural(result.rows, "row"))
            yield Line(f"  {result.eval_name} ({', '.join(map(str, filter(None, facts)))})".removesuffix(" ()"))
            yield from (Line(f"    {name}: {shown(value)}") for name, value in result.metrics.items())
            yield from (Line(f"    {name}: missing; {cause}") for name, cause in result.absent.items())
    yield Line(f"\nSignals{'' if decision.signals else ': none'}")
    yield from (Line(f"  {signal.type} {signal.name}: {shown(signal.value)}") for signal in decision.signals)


def _subject(outcome: Outcome, decision: Decision) -> str:
    several = len({result.file for result in decision.results}) > 1
    return f"{outcome.eval_name} in {outcome.file}" if outcome.file and several else outcome.eval_name


def _notes(decision: Decision) -> list[str]:
    """What a reader should know of the files, whatever the verdict."""
    used = {rule.metric for rule in comparisons(decision.contract)}
    notes = []
    for result in (*decision.results, *decision.baselines):
        place = result.file or result.eval_name
        notes += [f"{place}: {note}" for note in (*result.notes, result.empty) if note]
        for metric, count in result.skipped.items():
            if metric in used:
                notes.append(f'{place}: {result.eval_name} skipped {plural(count, "row")} with no value for "{metric}"')
    unjudged = (one for one in decision.outcomes if one.met and one.reference is None)
    return list(dict.fromkeys([*notes, *(f"{one.eval_name}: {one.explanation}" for one in unjudged)]))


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
                "status": _status(outcomes),
                "rules": [_rule_json(one) | _outcome_json(one, decision) | {"passed": one.met} for one in outcomes],
            }
            for name, outcomes in evals.items()
        ],
        "policy": [{"contract": contract.name, **msgspec.structs.asdict(step)} for step in decision.policy],
        "notes": _notes(decision),
        "results": decision.results,
    }


def _status(outcomes: Sequence[Outcome]) -> Status:
    return worst(STATUS[outcome.action] for outcome in outcomes if not outcome.met)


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
    from casewatch.formats.junit import JunitCase, JunitSuite, junit_xml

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
            cases.append(case(f"{_subject(one, decision)}: {rule}", _status([one]), message, warning=not one.met))
        if decision.contract.policy:
            steps = decision.deciding_steps
            message = "; ".join(step.explanation for step in steps) or "no policy rule matched"
            cases.append(case("policy", worst(step.status for step in steps), message))
        suites.append(JunitSuite(decision.contract.name, cases))
    if verdict.review:
        suites.append(JunitSuite("review", [case(verdict.review.decision, verdict.status, verdict.summary)]))
    return junit_xml(suites)


def error_junit(message: str) -> bytes:
    from casewatch.formats.junit import JunitCase, JunitSuite, junit_xml

    return junit_xml([JunitSuite("casewatch", [JunitCase("check", "error", message)])])
