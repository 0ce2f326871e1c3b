"""One suite's part of a run: its cases, the guard, and its verdict."""

from collections.abc import Callable, Iterator
from contextlib import aclosing
from typing import NamedTuple

from msgspec.structs import replace

from casewatch.calls.callers import Callers
from casewatch.calls.usage import sum_by_name
from casewatch.core.model import Case, Request
from casewatch.core.results import Reason, Result, SuiteResult, worst
from casewatch.core.words import plural, some
from casewatch.gate.summary import Baselines, summarize
from casewatch.runner.case import each, not_run, run_case
from casewatch.runner.drift import find_cause
from casewatch.runner.plan import Job, Plan
from casewatch.runner.shards import gather_shards
from casewatch.runner.stop import Stop
from casewatch.storage.calibration import read_calibration


class Finished(NamedTuple):
    result: SuiteResult
    reasons: list[Reason]
    notes: list[str]


async def run_suite(plan: Plan, job: Job, callers: Callers, stop: Stop, on_result: Callable[[], None]) -> Finished:
    held: list[Reason] = []
    async with aclosing(callers):
        if plan.shards:
            results, spent = gather_shards(plan.shards, job.suite, callers.digest())
        else:
            results, spent = await _run_cases(plan, job, callers, stop, on_result), []
        if job.old and plan.base:
            from casewatch.runner.base_check import guard

            held = await stop.unless_stopped(guard(job.old, job.suite, plan.base, plan.project, callers)) or []
    usage, past = sum_by_name([*spent, callers.usage()]), plan.past(job.suite.name)
    suite, reasons = summarize(job.suite, results, usage, plan.scope, Baselines(job.baseline, past.previous))
    reasons = approve([*reasons, *held], plan.options.approved)
    calibration, rejected = read_calibration(plan.project.root, job.suite, suite.grader)
    suite = replace(
        suite,
        status=worst(reason.status for reason in reasons),
        digest=callers.digest(),
        trend=past.trend,
        last_fresh=past.last_fresh,
        calibration=calibration,
    )
    return Finished(suite, reasons, [f"{suite.name}: {note}." for note in _notes(suite, callers, rejected)])


async def _run_cases(plan: Plan, job: Job, callers: Callers, stop: Stop, on_result: Callable[[], None]) -> list[Result]:
    """A result for each of the job's cases, in the suite's order. With --fail-fast, it stops once BLOCK is certain."""
    done: dict[str, Result] = {}
    usage, gate, failures = callers.usage(), job.suite.gate, 0
    explain = job.baseline if plan.options.fresh or gate.flaky == "majority" else None

    def so_far() -> list[Result]:
        chosen = {case.id for case in job.cases}
        why = stop.why or "not yet run"
        return [done.get(case.id) or not_run(case, gate, why) for case in job.suite.cases if case.id in chosen]

    def is_blocked() -> bool:
        # A contract may also rest on the history, latency or cost, which the cases still to run can change.
        suite = replace(job.suite, contract=None)
        return summarize(suite, so_far(), usage, plan.scope, Baselines(job.baseline))[0].status == "BLOCK"

    async def work(case: Case) -> None:
        nonlocal failures
        if stop.why:
            return
        no_grader = callers.grader.retries.given_up if case.rubric and callers.grader else None
        if no_grader and not callers.system.is_free(Request(case.id, case.input)):
            result = not_run(case, gate, f"grader: {no_grader}")  # its answer could not be judged, so none is bought
        else:
            result = await run_case(case, callers)
        if explain:
            result = await find_cause(case, result, explain, callers, usage)
        done[case.id] = result
        on_result()
        if plan.options.fail_fast and result.status == "fail":
            failures += 1
            # Judging takes a look at every case, so a large suite is judged only every few failures.
            due = result.critical or plan.scope == "filtered" or not failures % (1 + len(job.cases) // 200)
            if due and is_blocked():
                stop.now("--fail-fast stopped the run, as BLOCK was certain")

    await stop.unless_stopped(each(job.cases, work, job.suite.settings.concurrency))
    return so_far()


def approve(reasons: list[Reason], approved: bool) -> list[Reason]:
    return [
        replace(reason, status="PASS", message=f"approved: {reason.message}")
        if approved and reason.status == "REQUIRES_APPROVAL"
        else reason
        for reason in reasons
    ]


def _notes(result: SuiteResult, callers: Callers, rejected: bool) -> Iterator[str]:
    """What even a green run must not keep quiet about."""
    suite, compared = callers.suite, result.comparison
    unruled = suite.gate.max_newly_failing is None
    if compared and compared.binding and compared.newly_failing and result.status == "PASS" and unruled:
        lost = f"{plural(len(compared.newly_failing), 'case')} newly failing ({some(compared.newly_failing)})"
        yield f"the gate allows {lost}; to block on that, set `gate.max_newly_failing: 0`"
    if rejected:
        yield "the grader was rejected in calibration, so its verdicts on rubrics cannot be trusted"
    for role, caller in (("system", callers.system), ("grader", callers.grader)):
        if caller and caller.how_to_cache:
            yield f"the {role} is not cached; {caller.how_to_cache}"
    if suite.strays:
        yield f"not cases, and not used by any: {some(suite.strays)}"
