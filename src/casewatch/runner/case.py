"""A case to a Result, and many at once. It knows no terminal, file format or database."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import reduce
from typing import TypeVar

from msgspec.structs import asdict, replace

from casewatch.calls.callers import Callers
from casewatch.calls.usage import plus
from casewatch.checks import KINDS, rubric
from casewatch.checks.apply import apply
from casewatch.checks.registry import Answer
from casewatch.core.messages import without_images
from casewatch.core.model import Case, Gate, Reply, Request
from casewatch.core.redaction import redacted
from casewatch.core.results import CheckResult, Grading, Outcome, Result, Trial
from casewatch.core.values import Json, Numeral, as_text
from casewatch.runner.conversation import ask_system, play_tools
from casewatch.systems import CallError, NotCalled

T = TypeVar("T")

_NAMES = ("id", "file", "tags", "hash", "status", "name")  # matched between runs, so never redacted


async def each(items: Iterable[T], work: Callable[[T], Awaitable[None]], concurrency: int) -> None:
    """Do `work` on the items in order, so many at a time."""
    pending = iter(items)

    async def worker() -> None:
        for count, item in enumerate(pending, 1):
            await work(item)
            if not count % 64:  # cached work never waits, and must still let a signal in
                await asyncio.sleep(0)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(concurrency):
                group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def run_case(case: Case, callers: Callers) -> Result:
    callers.context.replies.note_renewed(callers.suite.name, case.id)
    return build_result(case, await run_trials(case, range(case.repeat), callers), callers.suite.gate)


async def run_trials(case: Case, numbers: range, callers: Callers) -> list[Trial]:
    if len(numbers) == 1:
        return [await run_trial(case, numbers[0], callers)]
    return await asyncio.gather(*(run_trial(case, number, callers) for number in numbers))


async def run_trial(case: Case, number: int, callers: Callers) -> Trial:
    request = Request(case.id, case.input, number, session=os.urandom(8).hex())
    try:
        reply = await ask_system(case, request, callers)
        if not (case.tool_results and reply.tool_calls):
            return await judge_reply(case, reply, callers, number)
        reply, turns, fault = await play_tools(case, request, reply, callers)
    except CallError as error:
        return _error_trial(case, None, [], "system", error)
    if fault:
        trial = make_trial(reply, _with_skipped(case, [CheckResult("tool_results", False, 0.0, fault)], fault))
    else:
        trial = await judge_reply(case, reply, callers, number)
    return replace(trial, turns=turns)


async def judge_reply(case: Case, reply: Reply, callers: Callers, number: int = 0) -> Trial:
    """Judge an output, whether the system has just given it or it was stored."""
    results: list[CheckResult] = []
    if reply.tools_hidden and callers.plays_tools:  # such a system hands its tool calls to us
        reply = replace(reply, tools_hidden=False)
    if reply.steps and not reply.tool_calls:  # what the application reports itself comes first
        reply = replace(reply, tool_calls=tuple(call for step in reply.steps for call in step.tool_calls))
    answer, who = Answer(case, reply, callers, number, reply.output), ""
    try:
        for check in case.checks:
            who = f"check {check.name}"
            results.append(await apply(check, answer))
        if not case.rubric:
            return make_trial(reply, tuple(results))
        if not all(result.passed for result in results):
            return make_trial(reply, _with_skipped(case, results, "not graded, since a check had already failed"))
        if not reply.output.strip() and not reply.tool_calls:
            blank = (CheckResult("rubric", False, 0.0, "the output is blank", criterion) for criterion in case.rubric)
            return make_trial(reply, (*results, *blank))
        who = "grader"
        verdicts, grading = await rubric.grade(case, reply, callers, number)
        return make_trial(reply, (*results, *verdicts), grading)
    except CallError as error:
        return _error_trial(case, reply, results, who, error)


def make_trial(
    reply: Reply | None, checks: tuple[CheckResult, ...], grading: Grading | None = None, error: str | None = None
) -> Trial:
    status: Outcome = "error" if error else "pass" if all(check.passed for check in checks) else "fail"
    if not reply:
        return Trial(status=status, output=None, error=error, checks=checks)
    return Trial(
        status=status,
        output=reply.output,
        error=error,
        checks=checks,
        steps=reply.steps,
        tool_calls=reply.tool_calls,
        context=reply.context,
        reasoning=reply.reasoning,
        log=reply.log,
        grading=grading,
        model=reply.model,
        latency_ms=reply.latency_ms,
        tokens=None if reply.input_tokens is None else reply.input_tokens + (reply.output_tokens or 0),
        cost=reply.cost,
        cached_at=reply.at if reply.cached else None,
    )


def _error_trial(case: Case, reply: Reply | None, results: list[CheckResult], who: str, error: CallError) -> Trial:
    grading = error.grading if isinstance(error, rubric.NoVerdict) else None
    trial = make_trial(reply, _with_skipped(case, results, "not judged"), grading, f"{who}: {error}")
    return replace(
        trial, ran=not isinstance(error, NotCalled), steps=trial.steps or error.steps, log=trial.log or error.log
    )


def _with_skipped(case: Case, results: list[CheckResult], why: str) -> tuple[CheckResult, ...]:
    """Every check appears in every result, so that a metric never loses a case from its denominator."""
    wanted = [(check.name, check.value) for check in case.checks] + [("rubric", text) for text in case.rubric]
    done = sum(result.name != "tool_results" for result in results)
    return (*results, *(CheckResult(name, False, 0.0, why, value, skipped=True) for name, value in wanted[done:]))


def skip_trial(case: Case, why: str) -> Trial:
    return replace(make_trial(None, _with_skipped(case, [], "not judged"), error=why), ran=False)


def not_run(case: Case, gate: Gate, why: str) -> Result:
    return build_result(case, [skip_trial(case, why)], gate)


def list_trials(result: Result) -> list[Trial]:
    return list(result.all_trials or [Trial(**{name: getattr(result, name) for name in Trial.__struct_fields__})])


def build_result(case: Case, trials: Sequence[Trial], gate: Gate, rounds: int = 1) -> Result:
    """The case's own trials decide its status, and whole rounds its score. Any others only confirm a change."""
    critical, statuses = gate.is_critical(case.tags), [trial.status for trial in trials]
    own, scored = statuses[: case.repeat], statuses[: case.repeat * rounds]
    failed = "fail" in (statuses if critical else own)
    shown = trials[statuses.index("fail" if failed else "error" if "error" in own else "pass")]
    fields = asdict(shown)
    if len(trials) > 1:
        costs = [trial.cost for trial in trials[: case.repeat] if trial.output is not None]
        fields |= {
            "error": next((trial.error for trial in trials if trial.error), None),
            "ran": all(trial.ran for trial in trials),
            "cost": reduce(plus, costs) if costs else None,
            "checks": _average(shown, trials[: len(scored)]),
            "passes": statuses.count("pass"),
            "scored": len(scored) if len(scored) < len(trials) else None,
            "all_trials": tuple(trials),
        }
    result = Result(
        id=case.id,
        file=case.file,
        line=case.line,
        score=scored.count("pass") / len(scored),
        draft=case.draft,
        flaky="pass" in statuses and "fail" in statuses,
        tags=case.tags,
        input=without_images(case.input),
        expected=_expected(case),
        trials=len(trials),
        hash=case.hash,
        critical=critical,
        unjudged=scored.count("error") / len(scored),
        source=case.source,
        notes=case.notes,
        **fields,
    )
    return redacted(result, keep=_NAMES)


def _average(shown: Trial, trials: Sequence[Trial]) -> tuple[CheckResult, ...]:
    """The shown trial's checks, each with its mean score. They line up from the end."""
    return tuple(
        replace(check, score=sum(t.checks[back].score for t in trials if len(t.checks) >= -back) / len(trials))
        for back, check in enumerate(shown.checks, -len(shown.checks))
    )


def _expected(case: Case) -> Json:
    value = next((check.value for check in case.checks if check.name == "exact"), case.expected)
    if value is not None:
        return value.text if isinstance(value, Numeral) else without_images(value)
    lines = []
    for check in case.checks:
        words = f"{check.name} at {check.at}" if check.at else check.name
        shown = check.value[0] if check.kind.startswith("contains") and len(check.value) == 1 else check.value
        lines.append(f"{words}: {as_text(shown)}" if KINDS[check.kind].read else words)
    return "\n".join([*lines, *case.rubric])
