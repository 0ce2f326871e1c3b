"""`--dry-run`: what a run would call, and why the cache does not have it."""

from collections import Counter
from contextlib import closing
from functools import partial

from msgspec import Struct

from casewatch.calls.callers import Callers, run_with_callers
from casewatch.calls.context import CallContext, Wanted
from casewatch.core.project import Project
from casewatch.core.results import Calls
from casewatch.history.past import Question
from casewatch.history.writer import HistoryWriter
from casewatch.loading.selection import read_targets
from casewatch.runner.options import Options
from casewatch.runner.plan import Job, make_plan
from casewatch.runner.trial import run_trial


class DryRun(Struct, frozen=True):
    schema: int
    dry_run: bool
    calls: Calls  # at most so many to the grader, which sees only what passes its checks; at least so many to models
    would_call: list[Wanted]
    notes: list[str]


def dry_run(project: Project, options: Options) -> DryRun:
    targets = read_targets(project, options.targets)
    with closing(
        HistoryWriter(project.reports, Question(list(targets.parts), options.failed or options.fail_fast))
    ) as history:
        plan = make_plan(project, options, targets, history.past)
    wanted: list[Wanted] = []
    notes: list[str] = []

    async def rehearse(job: Job, callers: Callers) -> int:
        paid_grader = callers.grader and not callers.grader.settings.replay
        for case, number in ((one, n) for one in job.cases for n in range(one.repeat)):
            trial = await run_trial(case, number, callers)
            wanted.extend(callers.context.wanted)
            callers.context.wanted.clear()
            unchecked = trial.output is None or any(check.skipped for check in trial.checks if check.name != "rubric")
            if not trial.ran and unchecked and paid_grader:
                call = Wanted(job.suite.name, case.id, number, "grader", "if the output is new")
                wanted.extend(call for part in case.parts if part.rubric)
        if (app := callers.system.application) and app.calls.log.advice:
            notes.append(f"{job.suite.name}: {app.calls.log.advice}")
        return sum(usage.cached for usage in callers.usage().values())

    cached = sum(
        run_with_callers(job.suite, CallContext(project, options.fresh, dry=True), partial(rehearse, job))
        for job in plan.jobs
    )
    return DryRun(1, True, Calls(cached=cached, **Counter(str(call.role) for call in wanted)), wanted, notes)
