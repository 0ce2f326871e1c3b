"""The events of a server's stream, joined into one reply."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from casewatch.core.model import Reply
from casewatch.core.redaction import excerpt
from casewatch.core.values import Json, encode
from casewatch.systems import CallError, event_extras, event_text
from casewatch.systems.events import Event
from casewatch.systems.failures import find_failure
from casewatch.systems.protocols import anthropic, chat, gemini, ollama, responses, streams

_FAILED = re.compile(r"(?!tool)(\w+_)?(error|exception|failed|failure|abort|aborted)|error_\w+")
_NEEDS_AN_END = ("text_start", "start_step", "run_started")  # Vercel's AI SDK and AG-UI always send one


def join_events(events: list[Event], path: str | None) -> Reply:
    """`path` names the text within each event."""
    for event in events:
        _refuse_failure(event)
    read = _find_reader(events)
    reply, others = _read_as_model(events, read) if read else (Reply(""), events)
    if not read:
        _refuse_unfinished(events)
    if read and not path:
        pieces = [(event_text.read_model_text(event.data), event.ms) for event in events]
    else:
        pieces = event_text.find_pieces(events, path)
        reply = replace(reply, output="".join(text for text, _ in pieces))
    reply = event_extras.add_extras(reply, others)
    if not reply.output.strip() and not (reply.tool_calls and (pieces or not event_text.may_hold_text(others))):
        raise event_text.make_unclear_error(events, path)
    return replace(reply, first_token_ms=event_text.time_first_token(pieces, reply.output), joined_by=path or "")


def _refuse_failure(event: Event) -> None:
    data = event.data if isinstance(event.data, dict) else {}
    if "tool" in event.kind:  # the application may get over a tool that failed
        return
    key = find_failure(data)
    is_progress = key == "detail" and event.kind  # such as {"type": "status", "detail": "Searching"}
    if _FAILED.fullmatch(event.kind) or event.text.startswith("[ERROR]") or (key and not is_progress):
        raise streams.failed(event.data or event.text or event.kind)
    if "error" in (data.get("finishReason"), data.get("finish_reason"), data.get("status"), data.get("type")):
        raise streams.failed(data)


def _refuse_unfinished(events: list[Event]) -> None:
    if any(map(event_text.is_end, events)):
        return
    promised = (e.kind in _NEEDS_AN_END or (isinstance(e.data, dict) and e.data.get("done") is False) for e in events)
    if not events or any(promised):
        raise streams.unfinished()


def _find_reader(events: list[Event]) -> Callable[[bytes], Reply] | None:
    """For a server that passes on a model's own chunks."""
    for event in events:
        match event.data:
            case {"choices": [{"delta": _} | {"text": _}, *_]}:
                return chat.read_reply
            case {"type": "response.created" | "response.completed", "response": dict()}:
                return responses.read_reply
            case {"type": "content_block_start", "index": _, "content_block": dict()}:
                return anthropic.read_reply
            case {"candidates": [{"content": dict()}, *_]}:
                return gemini.read_reply
            case {"done": bool(), "message": {"content": str()}} | {"done": bool(), "model": _, "response": str()}:
                return ollama.read_reply
    return None


def _is_chunk(data: Json) -> bool:
    if not isinstance(data, dict):
        return False
    typed = str(data.get("type")).startswith(("response.", "message_", "content_block_"))
    return typed or not data.keys().isdisjoint(("choices", "candidates", "usageMetadata", "done"))


def _read_as_model(events: list[Event], read: Callable[[bytes], Reply]) -> tuple[Reply, list[Event]]:
    """The model's reply, and the events in which the server may have added to it."""
    for event in events:
        event_text.refuse_broken(event)
    chunks = [encode(event.data) for event in events if _is_chunk(event.data)]
    if read is ollama.read_reply:
        body = b"\n".join(chunks)
    else:
        ended = read is chat.read_reply and any(map(event_text.is_end, events))
        body = b"".join(b"data: %s\n\n" % chunk for chunk in [*chunks, *[b"[DONE]"] * ended])
    try:
        reply = read(body)
    except ValueError as fault:
        raise CallError(f"the stream looks like a model's, but {fault}: {excerpt(events[0].text, 300)}") from None
    beside = (
        event._replace(kind="", data={key: event.data[key] for key in event_extras.CONTEXT_KEYS & event.data.keys()})
        if _is_chunk(event.data)
        else event
        for event in events
        if read is not ollama.read_reply or not _is_chunk(event.data)  # whose `context` is a list of token ids
    )
    return reply, list(beside)
