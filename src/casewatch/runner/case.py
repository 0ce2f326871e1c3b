"""A case to a Result, and many at once. It knows no terminal, file format or database."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from casewatch.calls.caller import NotCalled
from casewatch.calls.callers import Callers
from casewatch.checks import KINDS, rubric
from casewatch.checks.apply import apply
from casewatch.core.messages import as_messages, without_images
from casewatch.core.model import Case, Gate, Reply, Request
from casewatch.core.redaction import redacted
from casewatch.core.results import CheckResult, Grading, Outcome, Result
from casewatch.core.values import Json, Numeral, as_text
from casewatch.systems import CallError

T = TypeVar("T")

_NAMES = ("id", "file", "tags", "hash", "status", "name")  # matched between runs, so never redacted


class Trial(NamedTuple):
    reply: Reply | None
    checks: tuple[CheckResult, ...] = ()
    grading: Grading | None = None
    error: str | None = None
    ran: bool = True

    @property
    def status(self) -> Outcome:
        if self.error:
            return "error"
        return "pass" if all(check.passed for check in self.checks) else "fail"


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
    if case.repeat == 1:
        trials = [await run_trial(case, 0, callers)]
    else:
        trials = await asyncio.gather(*(run_trial(case, number, callers) for number in range(case.repeat)))
    return build_result(case, trials, callers.suite.gate)


async def run_trial(case: Case, number: int, callers: Callers) -> Trial:
    try:
        reply = await callers.system(Request(case.id, case.input, number))
        if case.tool_results and reply.tool_calls:
            reply, fault = await _play_tools(case, number, reply, callers)
            if fault:
                return Trial(reply, _with_skipped(case, [CheckResult("tool_results", False, 0.0, fault)], fault))
    except CallError as error:
        return _failed(case, None, [], "system", error)
    return await judge(case, reply, callers)


async def _play_tools(case: Case, number: int, reply: Reply, callers: Callers) -> tuple[Reply, str | None]:
    """Answer tool calls from the case until the system replies in words. That reply carries all the calls made."""
    messages, whole = as_messages(case.input), reply
    for step in range(callers.suite.settings.max_steps):
        if missing := [call.name for call in reply.tool_calls if call.name not in case.tool_results]:
            return whole, f"called {missing[0]}, for which the case has no result"
        calls = {call.id or f"call_{step}_{index}": call for index, call in enumerate(reply.tool_calls)}
        made = [
            {"id": id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.args)}}
            | ({"extra_content": call.extra_content} if call.extra_content else {})
            for id, call in calls.items()
        ]
        messages = [*messages, {"role": "assistant", "content": reply.output or None, "tool_calls": made}]
        for id, call in calls.items():
            messages.append({"role": "tool", "tool_call_id": id, "content": as_text(case.tool_results[call.name])})
        reply = await callers.system(Request(case.id, messages, number))
        whole = _joined(whole, reply)
        if not reply.tool_calls:
            return whole, None
    return whole, f"still calls tools after {callers.suite.settings.max_steps} rounds (`max_steps`)"


def _joined(earlier: Reply, last: Reply) -> Reply:
    sums = {}
    for name in ("input_tokens", "output_tokens", "cost", "latency_ms"):
        parts = getattr(earlier, name), getattr(last, name)
        sums[name] = None if None in parts else sum(parts)
    context = earlier.context if last.context is None else last.context
    return replace(last, tool_calls=earlier.tool_calls + last.tool_calls, context=context, **sums)


async def judge(case: Case, reply: Reply, callers: Callers) -> Trial:
    """Judge an output, whether the system has just given it or it was stored."""
    results: list[CheckResult] = []
    who = ""
    try:
        for check in case.checks:
            who = f"check {check.name}"
            results.append(await apply(check, case, reply, callers))
        if not case.rubric:
            return Trial(reply, tuple(results))
        if not all(result.passed for result in results):
            return Trial(reply, _with_skipped(case, results, "not graded, since a check had already failed"))
        if not reply.output.strip() and not reply.tool_calls:
            blank = (CheckResult("rubric", False, 0.0, "the output is blank", criterion) for criterion in case.rubric)
            return Trial(reply, (*results, *blank))
        assert callers.grader  # loading has checked
        who = "grader"
        verdicts, grading = await rubric.grade(case, reply, callers.prompts[case.grader_prompt], callers.grader)
        return Trial(reply, (*results, *verdicts), grading)
    except CallError as error:
        return _failed(case, reply, results, who, error)


def _failed(case: Case, reply: Reply | None, results: list[CheckResult], who: str, error: CallError) -> Trial:
    grading = error.grading if isinstance(error, rubric.NoVerdict) else None
    checks = _with_skipped(case, results, "not judged")
    return Trial(reply, checks, grading, f"{who}: {error}", ran=not isinstance(error, NotCalled))


def _with_skipped(case: Case, results: list[CheckResult], why: str) -> tuple[CheckResult, ...]:
    """Every check appears in every result, so that a metric never loses a case from its denominator."""
    wanted = [(check.name, check.value) for check in case.checks] + [("rubric", text) for text in case.rubric]
    done = sum(result.name != "tool_results" for result in results)
    return (*results, *(CheckResult(name, False, 0.0, why, value, skipped=True) for name, value in wanted[done:]))


def not_run(case: Case, gate: Gate, why: str) -> Result:
    return build_result(case, [Trial(None, _with_skipped(case, [], "not judged"), error=why, ran=False)], gate)


def build_result(case: Case, trials: list[Trial], gate: Gate) -> Result:
    statuses = [trial.status for trial in trials]
    status: Outcome = "fail" if "fail" in statuses else "error" if "error" in statuses else "pass"
    shown = trials[statuses.index(status)]
    reply = shown.reply or Reply("")
    result = Result(
        id=case.id,
        file=case.file,
        line=case.line,
        status=status,
        score=statuses.count("pass") / len(trials),
        draft=case.draft,
        flaky="pass" in statuses and "fail" in statuses,
        tags=case.tags,
        input=without_images(case.input),
        expected=_expected(case),
        output=reply.output if shown.reply else None,
        error=next((trial.error for trial in trials if trial.error), None),
        trials=len(trials),
        checks=shown.checks if len(trials) == 1 else _averaged(shown, trials),
        hash=case.hash,
        critical=gate.is_critical(case.tags),
        unjudged=statuses.count("error") / len(trials),
        ran=all(trial.ran for trial in trials),
        source=case.source,
        notes=case.notes,
        tool_calls=reply.tool_calls,
        context=reply.context,
        reasoning=reply.reasoning,
        grading=shown.grading,
        model=reply.model,
        latency_ms=reply.latency_ms,
        tokens=None if reply.input_tokens is None else reply.input_tokens + (reply.output_tokens or 0),
        cost=reply.cost,
        cached_at=reply.at if reply.cached else None,
    )
    return redacted(result, keep=_NAMES)


def _averaged(shown: Trial, trials: list[Trial]) -> tuple[CheckResult, ...]:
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
