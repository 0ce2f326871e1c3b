"""The tool calls, context, reasoning and usage among the events of a stream."""

import re

from msgspec.structs import replace

from casewatch.core.model import Reply
from casewatch.core.redaction import excerpt
from casewatch.core.values import Json
from casewatch.systems import CallError
from casewatch.systems.events import Event
from casewatch.systems.protocols.content import as_list
from casewatch.systems.replies import optional_text, tool_calls, with_usage

CONTEXT_KEYS = frozenset({"context", "sources"})
_OF_CONTEXT = re.compile(r"context|sources?|source_(url|document)|documents|citations?")
_OF_REASONING = re.compile(r"(reasoning|thinking)(_delta)?")
_OF_TOOLS = re.compile(r"(^|_)(tools?|function_call)(_|$)")
_AFTER_A_CALL = re.compile(r"result|output|response|return|end$|done|complete|finish|error|progress|status")
_NAMES = ("name", "tool", "toolName", "tool_name", "toolCallName")
_ARGUMENTS = ("args", "arguments", "input", "tool_input", "tool_args", "parameters", "params")
_IDS = ("toolCallId", "tool_call_id", "call_id", "id")


def add_extras(reply: Reply, events: list[Event]) -> Reply:
    contexts, thoughts, is_reported = [], [], False
    for event in events:
        data = event.data if isinstance(event.data, dict) else {}
        usage = data.get("usage") or (data.get("data", data) if event.kind == "usage" else None)
        if isinstance(usage, dict):
            reply = with_usage(reply, {re.sub("(?=[A-Z])", "_", key).lower(): count for key, count in usage.items()})
        if model := optional_text(data.get("model")):
            reply = replace(reply, model=model)
        if (context := _pick(data, "context", "sources")) is not None:
            contexts.append(context)
        elif _OF_CONTEXT.fullmatch(event.kind):
            contexts.append(_pick(data, event.kind, "data", "content") or event.data or event.text)
        if _OF_REASONING.fullmatch(event.kind):
            thoughts.append(_pick(data, "delta", "text", "content", "reasoning") or event.data or event.text)
        else:
            thoughts.append(data.get("reasoning"))
        # Vercel's AI SDK has an event for every call, so none means that none was made.
        is_reported = is_reported or "tool_calls" in data or event.kind in ("text_start", "start_step")
    calls = reply.tool_calls + tool_calls(_list_calls(events))
    return replace(
        reply,
        tool_calls=calls,
        tools_hidden=not (calls or is_reported),
        context=contexts[0] if len(contexts) == 1 else [item for part in contexts for item in as_list(part)] or None,
        reasoning=reply.reasoning or "".join(filter(None, map(optional_text, thoughts))) or None,
    )


def _pick(data: dict[str, Json], *keys: str) -> Json:
    return next((data[key] for key in keys if data.get(key) is not None), None)


def _list_calls(events: list[Event]) -> list[Json]:
    calls: dict[object, dict[str, Json]] = {}  # by id, since one call may take several events
    unread = None
    for event in events:
        data = event.data if isinstance(event.data, dict) else {}
        items = as_list(_pick(data, "tool_calls", "tool_call"))
        if not items and _OF_TOOLS.search(event.kind) and "tool_calls" not in data and event.data != []:
            if _AFTER_A_CALL.search(event.kind):
                unread = unread or event
                continue
            inner = None if _pick(data, *_NAMES) else _pick(data, "data", "content")
            items = as_list(inner or event.data or event.text)
        for item in items:
            if not _add_call(calls, item):
                raise _make_error(event)
    if unread and not calls:  # unseen, it would pass `not_tool_called`
        raise _make_error(unread)
    return list(calls.values())


def _add_call(calls: dict[object, dict[str, Json]], item: Json) -> bool:
    if not isinstance(item, dict):
        return False
    call = next((item[key] for key in ("function", "tool") if isinstance(item.get(key), dict)), item)
    call_id, name = optional_text(_pick(item, *_IDS)), optional_text(_pick(call, *_NAMES))
    args = _pick(call, *_ARGUMENTS)
    if args is None and isinstance(call.get("data"), dict):  # LangChain's
        args = _pick(call["data"], *_ARGUMENTS)
    known = calls.get(call_id)
    if known and not name:
        if isinstance(piece := _pick(item, "delta", "inputTextDelta") or args, str):
            known["args"] = (known["args"] if isinstance(known["args"], str) else "") + piece
        else:
            known["args"] = args or known["args"]
    elif known and name == known["name"] and not (args and known["args"] and isinstance(known["args"], dict)):
        known["args"] = args or known["args"]
    elif name and known != (new := {"name": name, "args": args, "id": call_id}):
        calls[call_id if call_id and not known else object()] = new
    return bool(known or name)


def _make_error(event: Event) -> CallError:
    shape = '{"type": "tool_call", "name": ..., "args": {...}}'
    return CallError(f"a tool call in the stream cannot be read; send it as {shape}: {excerpt(event.text, 300)}")
