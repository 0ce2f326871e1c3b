"""Running one suite's cases; with --fail-fast, only until BLOCK is certain."""

from collections.abc import Callable

from msgspec.structs import replace

from casewatch.calls.callers import Callers
from casewatch.core.model import Case, Request
from casewatch.core.results import Result, Scope
from casewatch.gate.summary import summarize
from casewatch.runner.case import each, not_run, run_case
from casewatch.runner.drift import explained
from casewatch.runner.options import Options
from casewatch.runner.plan import Job
from casewatch.runner.stop import Stop


async def run_job(
    job: Job, callers: Callers, options: Options, scope: Scope, stop: Stop, on_result: Callable[[], None]
) -> list[Result]:
    """A result for each of the job's cases, in the suite's order."""
    done: dict[str, Result] = {}
    parties, gate, failures = callers.parties(), job.suite.gate, 0
    explain = job.baseline if options.fresh or gate.flaky == "majority" else None

    def so_far() -> list[Result]:
        chosen = {case.id for case in job.cases}
        why = stop.why or "not yet run"
        return [done.get(case.id) or not_run(case, gate, why) for case in job.suite.cases if case.id in chosen]

    def is_blocked() -> bool:
        # A contract may also rest on the history, latency or cost, which the cases still to run can change.
        suite = replace(job.suite, contract=None)
        return summarize(suite, so_far(), parties, scope, job.baseline)[0].status == "BLOCK"

    async def work(case: Case) -> None:
        nonlocal failures
        if stop.why:
            return
        no_grader = callers.grader.line.given_up if case.rubric and callers.grader else None
        if no_grader and not callers.system.is_free(Request(case.id, case.input)):
            result = not_run(case, gate, f"grader: {no_grader}")  # its answer could not be judged, so none is bought
        else:
            result = await run_case(case, callers)
        if explain:
            result = await explained(case, result, explain, callers, parties)
        done[case.id] = result
        on_result()
        if options.fail_fast and result.status == "fail":
            failures += 1
            # Judging takes a look at every case, so a large suite is judged only every few failures.
            due = result.critical or scope == "filtered" or not failures % (1 + len(job.cases) // 200)
            if due and is_blocked():
                stop.now("--fail-fast stopped the run, as BLOCK was certain")

    await stop.unless_stopped(each(job.cases, work, job.suite.settings.concurrency))
    return so_far()
