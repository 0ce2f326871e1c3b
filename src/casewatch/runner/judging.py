"""A plan to a judged Run: each suite is run, guarded and concluded in turn."""

import asyncio
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from msgspec.structs import replace

from casewatch.calls.cache import Cache
from casewatch.calls.caller import Session
from casewatch.calls.callers import Callers
from casewatch.calls.cost import Budget
from casewatch.core.model import Suite
from casewatch.core.redaction import redacted
from casewatch.core.results import Calls, Reason, Run, SuiteResult, worst
from casewatch.core.words import plural, some
from casewatch.gate.summary import summarize
from casewatch.history.writer import HistoryWriter
from casewatch.runner.plan import Job, Plan
from casewatch.runner.shards import gathered
from casewatch.runner.stop import Stop
from casewatch.runner.suite import run_job
from casewatch.storage.calibration import REJECTED, calibration_line
from casewatch.systems.replay import read_recording, write_recording


def judged(
    run: Run, plan: Plan, keeper: HistoryWriter, stop: Stop, progress: Callable[[int, int], None], shards: Sequence[Run]
) -> Run:
    """`progress` is told how many cases are done, and of how many. With `shards`, the results are theirs."""
    options, project = plan.options, plan.project
    budget = None if options.max_cost is None else Budget(options.max_cost)
    session = Session(
        project, Cache(project.cache), options.fresh, budget=budget, dask=options.dask, recording=bool(options.record)
    )
    everyone = [Callers(job.suite, session) for job in plan.jobs]  # a fault in any suite shows before the first call
    recorded = read_recording(options.record) if options.record else []
    total, count = sum(len(job.cases) for job in plan.jobs), itertools.count(1)

    async def suite_result(job: Job, callers: Callers) -> tuple[SuiteResult, list[Reason]]:
        try:
            if not shards:
                results = await run_job(job, callers, options, plan.scope, stop, lambda: progress(next(count), total))
            held = await stop.unless_stopped(_guarded(job, plan, callers)) or []
        finally:
            await callers.close()
        parties, past, digest = callers.parties(), keeper.past(job.suite.name), callers.digest()
        if shards:
            results, parties = gathered(shards, job.suite, digest, parties)
        suite, found = summarize(job.suite, results, parties, plan.scope, job.baseline, past.previous, held)
        found = _approved(found, options.approved)
        return replace(
            suite,
            status=worst(reason.status for reason in found),
            digest=digest,
            trend=past.trend,
            last_fresh=past.last_fresh,
            calibration=calibration_line(project.root, job.suite, suite.grader),
        ), found

    suites, reasons = [], _approved(plan.held, options.approved)
    with closing(session.cache), asyncio.Runner() as runner:
        for job, callers in zip(plan.jobs, everyone, strict=True):
            suite, found = runner.run(suite_result(job, callers))
            suites.append(suite)
            reasons += found
    if options.record:
        # A run that did not grade everything leaves the verdicts that it lacks.
        whole = plan.scope == "full" and not options.targets and not any(suite.errors for suite in suites)
        write_recording(options.record, session.verdicts, kept=() if whole else recorded)
    cautions = (note for job, suite in zip(plan.jobs, suites, strict=True) for note in _cautions(job.suite, suite))
    notes = (*cautions, *(note for callers in everyone for note in _notes(callers)), *session.cache.notes)
    return _summed(replace(run, scope=plan.scope, signal=stop.signal, notes=redacted(notes)), suites, reasons)


def _summed(run: Run, suites: list[SuiteResult], reasons: list[Reason]) -> Run:
    if run.signal:
        reasons.append(Reason("interrupted", None, "the run was interrupted", "ERROR"))
    unfinished = run.signal or any(not (case.ran or case.draft) for suite in suites for case in suite.cases)
    scope = "stopped" if unfinished and run.scope == "full" else run.scope
    systems, graders = [suite.system for suite in suites], [suite.grader for suite in suites if suite.grader]
    return replace(
        run,
        status=worst(reason.status for reason in reasons),
        partial=scope != "full",
        scope=scope,
        reasons=redacted(tuple(reasons), keep=("status", "code", "suite", "file")),
        calls=Calls(
            system=sum(system.calls for system in systems),
            grader=sum(grader.calls for grader in graders),
            cached=sum(party.cached for party in (*systems, *graders)),
        ),
        suites=tuple(suites),
    )


async def _guarded(job: Job, plan: Plan, callers: Callers) -> list[Reason]:
    if not (job.old and plan.base):
        return []
    from casewatch.runner.base_check import guard

    return await guard(job.old, job.suite, plan.base, plan.project, callers)


def _approved(reasons: list[Reason], approved: bool) -> list[Reason]:
    return [
        replace(reason, status="PASS", message=f"approved: {reason.message}")
        if approved and reason.status == "REQUIRES_APPROVAL"
        else reason
        for reason in reasons
    ]


def _cautions(suite: Suite, result: SuiteResult) -> Iterator[str]:
    """What a green run must not keep quiet about."""
    compared = result.comparison
    unruled = suite.gate.max_newly_failing is None
    if compared and compared.binding and compared.newly_failing and result.status == "PASS" and unruled:
        lost = f"{plural(len(compared.newly_failing), 'case')} newly failing ({some(compared.newly_failing)})"
        yield f"{suite.name}: the gate allows {lost}; to block on that, set `gate.max_newly_failing: 0`."
    if result.calibration and REJECTED in result.calibration:
        yield f"{suite.name}: the grader was rejected in calibration, so its verdicts on rubrics cannot be trusted."


def _notes(callers: Callers) -> list[str]:
    suite = callers.suite
    notes = [
        f"{suite.name}: the {role} is not cached; {caller.how_to_cache}."
        for role, caller in (("system", callers.system), ("grader", callers.grader))
        if caller and caller.how_to_cache
    ]
    return notes + ([f"{suite.name}: not cases, and not used by any: {some(suite.strays)}."] if suite.strays else [])
