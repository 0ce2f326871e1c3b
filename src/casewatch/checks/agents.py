"""Checks on the tools that a system called."""

from casewatch.checks.registry import Answer, Score, check
from casewatch.checks.text import one_text
from casewatch.model import ToolCall
from casewatch.redaction import excerpt
from casewatch.values import Json, same


def a_tool(value: Json) -> dict[str, Json]:
    if not isinstance(value, dict):
        return {"name": one_text(value)}
    if "name" not in value or value.keys() - {"name", "args"} or not isinstance(value.get("args", {}), dict):
        raise ValueError("should be a tool's name, or {name: ..., args: {...}}")
    return value | {"name": one_text(value["name"])}


def tools(value: Json) -> list[dict[str, Json]]:
    if not isinstance(value, list):
        raise ValueError("should be a list of tools, in order; [] means that none is called")
    return [a_tool(item) for item in value]


def _subset(wanted: Json, actual: Json) -> bool:
    if not isinstance(wanted, dict):
        return same(wanted, actual)
    return isinstance(actual, dict) and all(
        key in actual and _subset(item, actual[key]) for key, item in wanted.items()
    )


def _is(call: ToolCall, tool: dict[str, Json]) -> bool:
    return call.name == tool["name"] and ("args" not in tool or _subset(tool["args"], call.args))


def _called(answer: Answer) -> str:
    calls = ", ".join(f"{call.name}({excerpt(call.args, 80)})" for call in answer.reply.tool_calls[:10])
    return f"called {calls or 'no tool'}"


@check(a_tool)
def tool_called(answer: Answer, tool: dict[str, Json]) -> Score:
    return Score(any(_is(call, tool) for call in answer.reply.tool_calls), _called(answer))


@check(tools)
def tool_sequence(answer: Answer, wanted: list[dict[str, Json]], *, allow_others: bool = False) -> Score:
    calls = answer.reply.tool_calls
    if allow_others and wanted:
        rest = iter(calls)
        return Score(all(any(_is(call, tool) for call in rest) for tool in wanted), _called(answer))
    return Score(len(calls) == len(wanted) and all(map(_is, calls, wanted)), _called(answer))
