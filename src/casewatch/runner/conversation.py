"""A trial of several turns: the system calls tools, and the case gives their results."""

from functools import partial

from msgspec.structs import replace

from casewatch.calls.callers import Callers
from casewatch.checks.answer_objects import refuse_non_answer
from casewatch.core.messages import AS_RECEIVED, as_messages, without_images
from casewatch.core.model import Case, Reply, Request
from casewatch.core.results import Turn
from casewatch.core.values import Json, as_text


async def ask_system(case: Case, request: Request, callers: Callers) -> Reply:
    return await callers.system(request, partial(refuse_non_answer, case, callers.suite.settings.system))


async def play_tools(
    case: Case, request: Request, reply: Reply, callers: Callers
) -> tuple[Reply, tuple[Turn, ...], str | None]:
    """Go on until the system replies in words. Gives that reply with all the calls made, the turns, and any fault."""
    messages, whole, most = as_messages(case.input), reply, callers.suite.settings.max_steps
    turns: tuple[Turn, ...] = (Turn(without_images(case.input), reply.output, reply.tool_calls),)
    for number in range(most):
        if missing := [call.name for call in reply.tool_calls if call.name not in case.tool_results]:
            return whole, turns, f"called {missing[0]}, for which the case has no result"
        calls = {call.id or f"call_{number}_{index}": call for index, call in enumerate(reply.tool_calls)}
        made = [
            {"id": id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.args)}}
            | ({"extra_content": call.extra_content} if call.extra_content else {})
            for id, call in calls.items()
        ]
        results = [
            {"role": "tool", "tool_call_id": id, "content": as_text(case.tool_results[call.name])}
            for id, call in calls.items()
        ]
        turn = {"role": "assistant", "content": reply.output or None, "tool_calls": made}
        messages = [*messages, turn | ({AS_RECEIVED: reply.as_received} if reply.as_received else {}), *results]
        reply = await ask_system(case, replace(request, input=messages), callers)
        whole, turns = _join(whole, reply), (*turns, Turn(results, reply.output, reply.tool_calls))
        if not reply.tool_calls:
            return whole, turns, None
    return whole, turns, f"still calls tools after {most} rounds (`max_steps`)"


def _join(earlier: Reply, last: Reply) -> Reply:
    sums: dict[str, Json] = {"tool_calls": earlier.tool_calls + last.tool_calls, "steps": earlier.steps + last.steps}
    for name in ("input_tokens", "output_tokens", "cost", "latency_ms"):
        parts = getattr(earlier, name), getattr(last, name)
        sums[name] = None if None in parts else sum(parts)
    return replace(last, context=earlier.context if last.context is None else last.context, **sums)
