"""Applying a check to a reply: `at`, `extract`, `min` and `not_`, once for every kind."""

from dataclasses import replace

from casewatch.checks import KINDS
from casewatch.checks.registry import ABOVE_ZERO, Answer, Score, Unreadable
from casewatch.checks.text import last_match
from casewatch.core.model import Check
from casewatch.core.redaction import excerpt
from casewatch.core.results import CheckResult
from casewatch.core.rules import EPSILON
from casewatch.formats.json_paths import select


async def apply(check: Check, whole: Answer) -> CheckResult:
    """Raises CallError where no verdict can be reached."""
    kind = KINDS[check.kind]
    place = f"{check.at}: " if check.at else ""
    try:
        answer = _choose_part(check, whole)
        if check.negated and answer.is_blank and not ("of_tools" in kind.traits and whole.reply.tool_calls):
            raise Unreadable("is blank" if place or check.extract else "the output is blank")
        found = kind.function(answer, check.value, **check.options)
        score = found if isinstance(found, Score) else await found
    except Unreadable as fault:
        return CheckResult(check.name, False, 0.0, f"{place}{fault}", check.value)
    value, reason, passed = float(score.value), score.reason, score.passed
    minimum = kind.min if check.min is None else check.min
    if passed is None or check.min is not None:
        passed = passed is not False and (value > 0 if minimum == ABOVE_ZERO else value >= minimum - EPSILON)
    if check.negated:
        passed = not passed
        value = float(passed)
    elif not passed and ABOVE_ZERO < minimum < 1:
        reason += f" (needs {minimum:g})"
    return CheckResult(check.name, passed, value, place + reason, check.value)


def _choose_part(check: Check, answer: Answer) -> Answer:
    if check.at:
        try:
            answer = replace(answer, value=select(answer.data, check.at), chosen=True)
        except LookupError:
            raise Unreadable("is not in the output") from None
    if check.extract:
        if (found := last_match(check.extract, answer.text)) is None:
            raise Unreadable(f"nothing to extract: {excerpt(check.extract)} does not match")
        answer = replace(answer, value=found, chosen=False)
    return answer
