"""`--dry-run`: what a run would call, and why the cache does not have it."""

import asyncio
from contextlib import closing

from msgspec import Struct

from casewatch.calls.cache import Cache
from casewatch.calls.caller import Session
from casewatch.calls.callers import Callers
from casewatch.core.project import Project
from casewatch.core.results import Calls
from casewatch.history.writer import HistoryWriter
from casewatch.loading.selection import read_targets
from casewatch.runner.case import run_trial
from casewatch.runner.options import Options
from casewatch.runner.plan import make_plan


class Wanted(Struct, frozen=True):
    suite: str
    id: str
    trial: int
    role: str  # "system" or "grader"
    why: str


class DryRun(Struct, frozen=True):
    schema: int
    dry_run: bool
    calls: Calls  # the most that would be made: a rubric is graded only if the case's checks pass
    would_call: list[Wanted]


def dry_run(project: Project, options: Options) -> DryRun:
    targets = read_targets(project, options.targets)
    with closing(HistoryWriter(project.reports, targets.parts, options.failed or options.fail_fast)) as keeper:
        plan = make_plan(project, options, targets, keeper.past)
    session = Session(project, Cache(project.cache), options.fresh, dry=True)
    wanted: list[Wanted] = []
    cached = 0

    async def rehearse() -> None:
        nonlocal cached
        for job in plan.jobs:
            callers = Callers(job.suite, session)
            paid_grader = callers.grader and not callers.grader.settings.replay
            try:
                for case, number in ((one, n) for one in job.cases for n in range(one.repeat)):
                    trial = await run_trial(case, number, callers)
                    if trial.error and not trial.ran:
                        who, _, why = trial.error.partition(": ")
                        role = "system" if who == "system" else "grader"
                        wanted.append(Wanted(job.suite.name, case.id, number, role, why))
                        if who != "grader" and case.rubric and paid_grader:
                            wanted.append(Wanted(job.suite.name, case.id, number, "grader", "if the output is new"))
            finally:
                await callers.close()
            cached += sum(party.cached for party in callers.parties() if party)

    with closing(session.cache):
        asyncio.run(rehearse())
    by_system = sum(call.role == "system" for call in wanted)
    return DryRun(1, True, Calls(by_system, len(wanted) - by_system, cached), wanted)
