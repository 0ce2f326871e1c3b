"""A conversation from a log or a ticket, as the turns of a case."""

import re
from collections.abc import Iterator

from casewatch.core.errors import Problem, UsageError
from casewatch.core.redaction import excerpt
from casewatch.core.values import Json, as_text
from casewatch.formats.documents import parse_document
from casewatch.formats.json_text import json_or_text
from casewatch.formats.rows import jsonl_objects

_USER, _ASSISTANT = ("user", "human", "customer"), ("assistant", "ai", "bot", "agent", "model")
_ROLES = dict.fromkeys(_USER, "user") | dict.fromkeys(_ASSISTANT, "assistant")
_ROLES |= {"system": "system", "developer": "system", "tool": "tool"}
_SPEAKER = re.compile(rf"(?im)^\**({'|'.join(_ROLES)})\**:\**[ \t]*")
_SHAPE = 'a list of messages with "role" and "content", or lines that start with "user:" and "assistant:"'


def read_turns(text: str, name: str, with_tool_results: bool) -> tuple[list[dict[str, Json]], str | None]:
    """What the user said; and the reply to the last of it, if the conversation goes that far."""
    turns: list[dict[str, Json]] = []
    tools: dict[str, str] = {}  # their names, by the ids of the calls
    reply = None
    for role, content, message in _read_messages(re.sub(r"\r\n?", "\n", text).strip(), name):
        if role == "user" and content:
            turns.append({"input": content})
            reply = None
        elif role == "assistant":
            reply = as_text(content) if content else None
            calls = (call for call in message.get("tool_calls") or () if isinstance(call, dict))
            tools |= {as_text(call.get("id")): call.get("function", call).get("name") for call in calls}
        elif role == "tool" and turns and with_tool_results:
            tool = message.get("name") or tools.get(as_text(message.get("tool_call_id")))
            if isinstance(tool, str):
                turns[-1].setdefault("tool_results", {})[tool] = json_or_text(as_text(content))
    if not turns:
        raise UsageError(Problem(f"has no message from the user; it should be {_SHAPE}", name))
    return turns, reply


def _read_messages(text: str, name: str) -> Iterator[tuple[str, Json, dict[str, Json]]]:
    for message in _parse_json(text, name) if text.startswith(("{", "[")) else _parse_lines(text, name):
        role = _ROLES.get(as_text(message.get("role")).lower()) if isinstance(message, dict) else None
        if not role:
            raise UsageError(Problem(f"should be {_SHAPE}, but has {excerpt(message)}", name))
        content = message.get("content")
        if role == "user" and content in (None, "", []):
            raise UsageError(Problem("has a message from the user with nothing in it; fill it in, or remove it", name))
        if isinstance(content, list) and all(isinstance(part, dict) for part in content):
            kept = [part for part in content if part.get("type") not in ("tool_use", "tool_result", "thinking")]
            content = "\n".join(as_text(p["text"]) for p in kept) if all("text" in p for p in kept) else kept
        yield role, content, message


def _parse_json(text: str, name: str) -> list[Json]:
    lines = text.split("\n")
    if len(lines) > 1 and lines[0].startswith("{") and lines[0].rstrip().endswith("}"):
        return [row for _, row in jsonl_objects(lines, name)]
    value = parse_document(text, name).value
    value = value.get("messages", [value]) if isinstance(value, dict) else value
    return value if isinstance(value, list) else [value]


def _parse_lines(text: str, name: str) -> list[Json]:
    before, *parts = _SPEAKER.split(text)
    if before.strip():
        raise UsageError(Problem(f"should be {_SHAPE}, but starts with {excerpt(before)}", name, 1))
    speeches = zip(parts[::2], parts[1::2], strict=True)
    return [{"role": role, "content": words.strip().replace("\n  ", "\n")} for role, words in speeches]
