"""A verdict as text."""

from collections.abc import Iterator
from typing import NamedTuple

from casewatch.contracts.checking import Verdict
from casewatch.contracts.decision import Decision, Outcome, format_value
from casewatch.contracts.parsing import comparisons
from casewatch.core.words import plural

_COLOURS = {"PASS": "green", "REQUIRES_APPROVAL": "yellow", "BLOCK": "red", "ERROR": "red"}
_NEXT_STEPS = {
    "BLOCK": "Fix what failed, or change the contract in review. To see every rule: casewatch explain",
    "REQUIRES_APPROVAL": 'Someone must answer, and then check again: casewatch approve --reason "..." (or: reject)',
}


class TextLine(NamedTuple):
    text: str
    colour: str | None = None


def format_decision(decision: Decision | Verdict, explain: bool = False) -> str:
    """What `check` prints, or with `explain` what `explain` prints, without colour."""
    lines = verdict_lines(decision, explain) if isinstance(decision, Verdict) else _decision_lines(decision, explain)
    return "\n".join(line.text for line in lines)


def verdict_lines(verdict: Verdict, explain: bool = False, verbose: bool = False) -> Iterator[TextLine]:
    for index, decision in enumerate(verdict.decisions):
        if index:
            yield TextLine("")
        yield from _decision_lines(decision, explain, verbose)
    yield from (TextLine(f"note: {note}") for note in verdict.notes)
    if verdict.review or len(verdict.decisions) > 1:
        yield TextLine(f"\n{verdict.status}  {verdict.summary}", _COLOURS[verdict.status])
    if verbose:
        yield TextLine(f"\nEvaluated at {verdict.evaluated_at:%Y-%m-%d %H:%M:%S} UTC, in {verdict.inputs.environment}.")
    if verdict.status in _NEXT_STEPS and (verbose or verdict.status == "REQUIRES_APPROVAL"):
        yield TextLine(_NEXT_STEPS[verdict.status])


def _decision_lines(decision: Decision, explain: bool, verbose: bool = False) -> Iterator[TextLine]:
    contract = decision.contract
    title = f"{contract.name} (version {contract.version})"
    yield TextLine(f"{decision.status}  {title}: {decision.summary}", _COLOURS[decision.status])
    for number, outcome in enumerate(decision.violations, 1):
        yield TextLine(f"  {number}. [{outcome.action}] {subject(outcome, decision)}: {outcome.explanation}")
        if outcome.rule.description:
            yield TextLine(f"     {outcome.rule.description}")
    for step in decision.policy:
        if step.status != "PASS" and step.explanation not in decision.summary:
            yield TextLine(f"  {step.rule} gives {step.status}: {step.explanation}")
    if decision.violations and contract.on_violation.message:
        yield TextLine(f"  {contract.on_violation.message}")
    yield from (TextLine(f"note: {note}") for note in file_notes(decision))
    if explain:
        yield from _explanation(decision, verbose)


def _explanation(decision: Decision, verbose: bool) -> Iterator[TextLine]:
    if decision.outcomes:
        yield TextLine("\nRules")
    for outcome in decision.outcomes:
        mark = "met" if outcome.met else outcome.action
        colour = {"met": "green", "block": "red"}.get(mark, "yellow")
        yield TextLine(f"  [{mark}] {subject(outcome, decision)}: {outcome.explanation}", colour)
        if verbose and outcome.met and outcome.rule.description:
            yield TextLine(f"     {outcome.rule.description}")
    if decision.contract.policy:
        yield TextLine(f"\nPolicy, in {decision.environment}")
        for step in decision.policy:
            effect = "" if step.result == "no match" else f", {step.status}"
            text = f"  [{step.result}{effect}] {step.rule}: {step.explanation}"
            yield TextLine(text, _COLOURS[step.status] if effect else None)
    for title, results in (("Results", decision.results), ("Baseline", decision.baselines)):
        yield TextLine(f"\n{title}{'' if results else ': none'}")
        for result in results:
            facts = (result.file, result.run_id and f"run {result.run_id}", result.rows and plural(result.rows, "row"))
            yield TextLine(f"  {result.eval_name} ({', '.join(map(str, filter(None, facts)))})".removesuffix(" ()"))
            yield from (TextLine(f"    {name}: {format_value(value)}") for name, value in result.metrics.items())
            yield from (TextLine(f"    {name}: missing; {cause}") for name, cause in result.absent.items())
    yield TextLine(f"\nSignals{'' if decision.signals else ': none'}")
    yield from (TextLine(f"  {signal.type} {signal.name}: {format_value(signal.value)}") for signal in decision.signals)


def subject(outcome: Outcome, decision: Decision) -> str:
    several = len({result.file for result in decision.results}) > 1
    return f"{outcome.eval_name} in {outcome.file}" if outcome.file and several else outcome.eval_name


def file_notes(decision: Decision) -> list[str]:
    """What a reader should know of the files, whatever the verdict."""
    used = {rule.metric for rule in comparisons(decision.contract)}
    notes = []
    for result in (*decision.results, *decision.baselines):
        place = result.file or result.eval_name
        notes += [f"{place}: {note}" for note in (*result.notes, result.empty) if note]
        notes += [result.doubt] if result.doubt else []
        for metric, count in result.skipped.items():
            if metric in used:
                notes.append(f'{place}: {result.eval_name} skipped {plural(count, "row")} with no value for "{metric}"')
    unjudged = (one for one in decision.outcomes if one.met and one.reference is None)
    return list(dict.fromkeys([*notes, *(f"{one.eval_name}: {one.explanation}" for one in unjudged)]))
