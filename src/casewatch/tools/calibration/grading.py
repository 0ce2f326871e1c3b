"""The present grader's verdicts on the outputs that people labelled, through the same prompt and cache as a run."""

from collections.abc import Sequence
from functools import partial

from casewatch.calls.callers import Callers, run_with_callers
from casewatch.calls.context import CallContext
from casewatch.checks import rubric
from casewatch.core.errors import UsageError
from casewatch.core.model import Case, Reply, Suite
from casewatch.core.project import Project
from casewatch.core.results import Result, Usage
from casewatch.runner.case import each
from casewatch.systems import CallError
from casewatch.tools.calibration.labels import Label, Pair, Sample


def graded(project: Project, suite: Suite, labels: Sequence[Label], fresh: bool) -> tuple[list[Pair], Usage]:
    """A reply that is no verdict counts against the grader. Any other fault is raised: it says nothing of skill."""
    prompts = {case.id: case.grader_prompt for case in suite.cases if case.rubric}
    usual = suite.settings.grader_prompt if suite.settings.grader_prompt in suite.prompts else min(suite.prompts)
    verdicts: dict[str, list[tuple[bool | None, str]]] = {}

    async def grade(callers: Callers, sample: Sample) -> None:
        prompt = prompts.get(sample.case, usual)
        case = Case(
            id=sample.case,
            file="",
            input=sample.input,
            expected=sample.expected,
            rubric=sample.criteria,
            grader_prompt=prompt,
        )
        reply = Reply(sample.output, sample.tool_calls, sample.context)
        try:
            checks, _ = await rubric.grade(case, reply, callers)
            verdicts[sample.key] = [(check.passed, check.reason) for check in checks]
        except rubric.NoVerdict as error:
            verdicts[sample.key] = [(None, str(error))] * len(sample.criteria)
        except CallError as error:
            raise UsageError(f"the grader could not be asked about {sample.case}: {error}") from None

    async def grade_all(callers: Callers) -> Usage:
        samples = {label.sample.key: label.sample for label in labels}
        await each(samples.values(), partial(grade, callers), suite.settings.concurrency)
        return callers.usage()["grader"]

    grader = run_with_callers(suite, CallContext(project, fresh), grade_all)
    pairs = [
        Pair(
            id=sample.case,
            file=file,
            line=line,
            human=bool(passed),
            grader=verdicts[sample.key][number][0],
            criterion=sample.criteria[number],
            output=sample.output,
            reason=verdicts[sample.key][number][1],
        )
        for sample, number, passed, file, line in labels
    ]
    return pairs, grader


def shares_passed(results: Sequence[Result]) -> list[float]:
    """For each gated case that the grader judged, the share of its criteria that it passed."""
    judged = (
        [check.score for check in result.checks if check.name == "rubric" and not check.skipped]
        for result in results
        if result.grading and not result.draft
    )
    return [sum(scores) / len(scores) for scores in judged if scores]
