"""One run from start to end: load, call, check, judge, record, show. The command line, Python and pytest call it."""

import asyncio
import itertools
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime

from msgspec.structs import replace

from casewatch.calibration_record import calibration_line
from casewatch.calls.cache import Cache
from casewatch.calls.caller import Session
from casewatch.calls.callers import Callers
from casewatch.calls.cost import Budget
from casewatch.execution import Progress, Stop, run_job
from casewatch.gate.suite import conclude
from casewatch.history.keeper import Keeper
from casewatch.loading.selection import read_targets
from casewatch.options import Options
from casewatch.planning import Job, Plan, make_plan
from casewatch.project import Project, make_ignored
from casewatch.redaction import redacted
from casewatch.reporting.files import write_reports
from casewatch.results import Calls, Reason, Run, SuiteResult, failed_run, worst
from casewatch.shards import gathered
from casewatch.systems.replay import write_recording
from casewatch.words import some


def run(
    project: Project,
    options: Options,
    progress: Progress = lambda done, total: None,
    shards: Sequence[Run] = (),
    stop: Stop | None = None,
) -> Run:
    """Run and judge, or with `shards` only judge. Whatever happens, `reports/latest` tells of this run."""
    began, now = time.perf_counter(), datetime.now(UTC)
    stamp = Run(
        status="ERROR",
        id=f"{now:%Y%m%d-%H%M%S}-{os.urandom(3).hex()}",
        started=f"{now:%Y-%m-%dT%H:%M:%S.%fZ}",
        fresh=options.fresh,
        shard=options.shard,
        overrides=redacted(options.flags()),
    )
    stop = stop or Stop()
    make_ignored(project.reports)
    try:
        targets = read_targets(project, options.targets)
        with closing(Keeper(project.reports, targets.parts, options.failed or options.fail_fast)) as keeper:
            plan = make_plan(project, options, targets, keeper.past)
            with stop.on_signals():
                result = asyncio.run(_judged(project, options, plan, keeper, stop, progress, shards, stamp))
                result = replace(result, seconds=round(time.perf_counter() - began, 3), commit=_commit(project))
                keeper.keep(result)
                result = write_reports(_with_notes(result, keeper.notes), project.reports / "latest")
    except (Exception, KeyboardInterrupt) as error:
        # An earlier run's green report must not be taken for this one's.
        write_reports(replace(stamp, reasons=failed_run(error).reasons, partial=True), project.reports / "latest")
        raise
    return _with_notes(result, keeper.notes)


async def _judged(
    project: Project,
    options: Options,
    plan: Plan,
    keeper: Keeper,
    stop: Stop,
    progress: Progress,
    shards: Sequence[Run],
    stamp: Run,
) -> Run:
    budget = None if options.max_cost is None else Budget(options.max_cost)
    session = Session(project, Cache(project.cache), options.fresh, budget=budget, dask=options.dask)
    session.recording = bool(options.record)
    everyone = [Callers(job.suite, session) for job in plan.jobs]  # a fault in any suite shows before the first call
    total, count = sum(len(job.cases) for job in plan.jobs), itertools.count(1)
    suites: list[SuiteResult] = []
    reasons = [_approved(reason, options) for reason in plan.held]
    with closing(session.cache):
        for job, callers in zip(plan.jobs, everyone, strict=True):
            try:
                if not shards:
                    results = await run_job(
                        job, callers, options, plan.scope, stop, lambda: progress(next(count), total)
                    )
                held = await stop.unless_stopped(_guarded(job, plan, project, callers)) or []
            finally:
                await callers.close()
            parties, past, digest = callers.parties(), keeper.past(job.suite.name), callers.digest()
            if shards:
                results, parties = gathered(shards, job.suite, digest, parties)
            suite, found = conclude(job.suite, results, parties, plan.scope, job.baseline, past.previous, held)
            found = [_approved(reason, options) for reason in found]
            suite = replace(suite, status=worst(reason.status for reason in found))
            suite = replace(suite, digest=digest, trend=past.trend, last_fresh=past.last_fresh)
            suites.append(replace(suite, calibration=calibration_line(project.root, job.suite, suite.grader)))
            reasons += found
    if options.record:
        whole = plan.scope == "full" and not options.targets and not any(suite.errors for suite in suites)
        write_recording(options.record, session.verdicts, keep_others=not whole)
    if stop.signal:
        reasons.append(Reason("interrupted", None, "the run was interrupted", "ERROR"))
    unfinished = stop.signal or any(not (case.ran or case.draft) for suite in suites for case in suite.cases)
    scope = "stopped" if unfinished and plan.scope == "full" else plan.scope
    graders = [suite.grader for suite in suites if suite.grader]
    return replace(
        stamp,
        status=worst(reason.status for reason in reasons),
        partial=scope != "full",
        scope=scope,
        signal=stop.signal,
        reasons=redacted(tuple(reasons), keep=("status", "code", "suite", "file")),
        calls=Calls(
            system=sum(suite.system.calls for suite in suites),
            grader=sum(grader.calls for grader in graders),
            cached=sum(party.cached for party in (*graders, *(suite.system for suite in suites))),
        ),
        notes=redacted((*(note for callers in everyone for note in _notes(callers)), *session.cache.notes)),
        suites=tuple(suites),
    )


async def _guarded(job: Job, plan: Plan, project: Project, callers: Callers) -> list[Reason]:
    if not (job.old and plan.base):
        return []
    from casewatch.guarding import guard

    return await guard(job.old, job.suite, plan.base, project, callers)


def _approved(reason: Reason, options: Options) -> Reason:
    lifted = options.approved and reason.status == "REQUIRES_APPROVAL"
    return replace(reason, status="PASS", message=f"approved: {reason.message}") if lifted else reason


def _notes(callers: Callers) -> list[str]:
    suite = callers.suite
    notes = [
        f"{suite.name}: the {role} is not cached; {caller.how_to_cache}."
        for role, caller in (("system", callers.system), ("grader", callers.grader))
        if caller and caller.how_to_cache
    ]
    return notes + ([f"{suite.name}: not cases, and not used by any: {some(suite.strays)}."] if suite.strays else [])


def _with_notes(result: Run, notes: Sequence[str]) -> Run:
    return replace(result, notes=tuple(dict.fromkeys((*result.notes, *notes))))


def _commit(project: Project) -> str | None:
    try:
        found = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=project.root, capture_output=True, text=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return found.stdout.strip()
