"""Saying what moved, when a verdict changes though its case did not."""

import asyncio

from msgspec.structs import replace

from casewatch.calls.callers import Callers
from casewatch.checks import KINDS
from casewatch.core.model import Case, Reply
from casewatch.core.results import Result, Role, Usage
from casewatch.runner.case import build_result, judge_reply, run_trial
from casewatch.storage.baseline import Baseline, Entry

_FURTHER_TRIALS = 2


async def find_cause(
    case: Case, result: Result, baseline: Baseline, callers: Callers, usage: dict[Role, Usage]
) -> Result:
    """The result with its cause, if its verdict is not the baseline's."""
    entry = baseline.cases.get(case.id)
    if case.draft or not entry or entry.hash != case.hash or {entry.status, result.status} != {"pass", "fail"}:
        return result
    system, grader = usage["system"], usage.get("grader")
    old = baseline.header
    if system.fingerprint != old.system or (case.rubric and grader and grader.fingerprint != old.grader):
        return replace(result, drift="own_change")
    if await _grader_moved(case, entry, callers):
        return replace(result, drift="grader" if not case.rubric or (grader and grader.fingerprint) else "unknown")
    numbers = range(case.repeat, case.repeat + _FURTHER_TRIALS)
    trials = await asyncio.gather(*(run_trial(case, number, callers) for number in numbers))
    statuses = {trial.status for trial in trials}
    if result.flaky or entry.status in statuses:
        if callers.suite.gate.flaky == "majority" and statuses == {entry.status} and case.repeat == 1:
            result = replace(build_result(case, trials, callers.suite.gate), trials=1 + _FURTHER_TRIALS)
        return replace(result, drift="flaky", flaky=True)
    return replace(result, drift="system" if system.fingerprint and "error" not in statuses else "unknown")


async def _grader_moved(case: Case, entry: Entry, callers: Callers) -> bool:
    """Whether the baseline's own output now gets another verdict from those who can change their mind."""
    judges = tuple(check for check in case.checks if KINDS[check.kind].calls_out)
    names = {check.name for check in judges} | ({"rubric"} if case.rubric else set())
    if entry.output is None or not names or not names.issuperset(entry.failed):
        return False
    trial = await judge_reply(
        replace(case, checks=judges), Reply(entry.output, entry.tool_calls, entry.context), callers
    )
    return trial.status not in ("error", entry.status)
