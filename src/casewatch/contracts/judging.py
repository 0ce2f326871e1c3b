"""A contract and its evidence to a Decision. What is missing meets no rule."""

from collections.abc import Iterator, Sequence

from casewatch.contracts.decision import WHOLE_EVAL, Decision, Outcome, PolicyStep, format_value
from casewatch.contracts.evidence import Evidence, difference, refuse_doubts, why_missing
from casewatch.contracts.model import Action, Contract, EvalResult, RequiredEval, Rule, Signal
from casewatch.contracts.parsing import unknown_environment
from casewatch.contracts.policy import apply_policy
from casewatch.core.errors import Problem, UsageError, suggest
from casewatch.core.results import Status, worst
from casewatch.core.rules import holds
from casewatch.core.words import plural

_MILDEST_FIRST: tuple[Action, ...] = ("warn", "require_approval", "block")


def evaluate(
    contract: Contract,
    results: Sequence[EvalResult],
    baseline: Sequence[EvalResult] = (),
    signals: Sequence[Signal] = (),
    environment: str | None = None,
    allow_missing_baseline: bool = False,
) -> Decision:
    """Apply the required evals and the policy; the worse outcome wins. `baseline` is both `previous` and `main`."""
    return judge(contract, Evidence(results, baseline, baseline, signals, allow_missing_baseline), environment)


def judge(contract: Contract, evidence: Evidence, environment: str | None = None) -> Decision:
    environment = contract.environment if environment is None else environment
    if message := unknown_environment(contract, environment):
        raise UsageError(f"{contract.name}: {message}")
    evidence = evidence._replace(first_run=evidence.first_run or contract.allow_missing_baseline)
    outcomes = [outcome for required in contract.required_evals for outcome in _apply(required, contract, evidence)]
    steps = list(apply_policy(contract, environment, evidence))
    status = worst([*(one.status for one in outcomes), *(step.status for step in steps)])
    if status != "BLOCK":
        refuse_doubts((*evidence.results, *evidence.previous, *evidence.main))
    empty = [Problem(result.empty, result.file) for result in evidence.results if result.empty]
    if status == "PASS" and (empty or not evidence.results):
        raise UsageError(*empty or [Problem("there are no results to check")])
    summary = _summary(outcomes, steps, status)
    results, baselines, signals = tuple(evidence.results), tuple(evidence.previous), tuple(evidence.signals)
    return Decision(contract, environment, status, summary, tuple(outcomes), tuple(steps), results, baselines, signals)


def _apply(required: RequiredEval, contract: Contract, evidence: Evidence) -> Iterator[Outcome]:
    results = evidence.named(required.name)
    if not results:
        names = (result.eval_name for result in evidence.results if not result.empty)
        action = max(map(contract.action, required.rules), key=_MILDEST_FIRST.index)
        explanation = f'no results are named "{required.name}"{suggest(required.name, names)}'
        yield Outcome(required.name, Rule(WHOLE_EVAL, "==", "fixed"), action, met=False, explanation=explanation)
    for rule in required.rules:
        for result in results:
            yield _outcome(rule, contract.action(rule), result, evidence)


def _outcome(rule: Rule, action: Action, result: EvalResult, evidence: Evidence) -> Outcome:
    actual, references = result.metrics.get(rule.metric), evidence.references(rule, result)
    unmet = [one for one in references if not holds(actual, rule.operator, one, rule.tolerance)]
    reference = next(iter(unmet or references), None)
    delta = difference(actual, reference)
    met = actual is not None and not unmet and (reference is not None or evidence.first_run)
    explanation = f"{rule.metric} is {format_value(actual)}"
    if actual is None:
        explanation = why_missing(rule.metric, [result])
    elif reference is None:
        explanation += f", {'and' if met else 'but'} {evidence.why_no_reference(rule, result)}"
        explanation += ", which is allowed" if met else " (for a first run, see allow_missing_baseline)"
    else:
        explanation += f", which is{'' if met else ' not'} {rule.operator} {format_value(reference)}"
        if rule.baseline != "fixed":
            change = "" if delta is None else f"; change {round(delta, 12):+.12g}"
            allowed = f", max_delta {format_value(rule.tolerance)}" if rule.tolerance and delta is not None else ""
            explanation += f" ({rule.baseline}{change}{allowed})"
        if delta is None and not met and rule.operator not in ("==", "!="):
            explanation += ": only numbers have an order"
    if actual is not None and (cause := evidence.why_unfit(rule, result)):
        explanation = (
            f"{rule.metric} is {format_value(actual)}, but {cause}" if met else f"{explanation}; also, {cause}"
        )
        met = False
    delta = None if rule.baseline == "fixed" else delta
    return Outcome(result.eval_name, rule, action, met, explanation, actual, reference, delta, result.file)


def _summary(outcomes: Sequence[Outcome], steps: Sequence[PolicyStep], status: Status) -> str:
    unmet = [outcome for outcome in outcomes if not outcome.met]
    warnings = sum(outcome.action == "warn" for outcome in unmet)
    counts = {"violation": len(unmet) - warnings, "warning": warnings}
    parts = [plural(count, noun) for noun, count in counts.items() if count]
    if outcomes and not unmet:
        parts.append(f"{plural(len(outcomes), 'rule')} met")
    deciding = [one.reason or one.explanation for one in steps if one.result != "no match" and one.status == status]
    return "; ".join(parts + deciding[:1]) or "no policy rule matched"
