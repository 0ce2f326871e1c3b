"""Anthropic's Messages, also as Vertex and Bedrock serve them."""

import base64
from collections.abc import Iterable

from casewatch.core.model import Reply
from casewatch.core.values import Json
from casewatch.systems.protocols import content, streams
from casewatch.systems.protocols.content import Conversation, as_list, join, label_data
from casewatch.systems.protocols.model import Prompt, Protocol, Route, reply_reader
from casewatch.systems.replies import optional_text, token_count, tool_calls, with_usage

_ROUTE = Route(
    r"/messages"
    r"|/publishers/anthropic/models/(?!count-tokens)([^/]+):(?:rawPredict|streamRawPredict)"
    r"|/model/(.+)/invoke(?:-with-response-stream)?"
)


def read_request(path: str, body: Json) -> Prompt:
    model, conversation = _ROUTE.read_model(path, body), Conversation()
    if "model" not in body and "anthropic_version" not in body:
        raise ValueError("Bedrock takes other makers' bodies at the same path")
    conversation.add("system", map(_read_block, as_list(body.get("system"))))
    for message in body["messages"]:
        blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in as_list(message["content"])]
        results = [block for block in blocks if block["type"] == "tool_result"]
        for result in results:
            conversation.add_result(join(map(_read_block, as_list(result.get("content")))), result["tool_use_id"])
        calls = [block for block in blocks if block["type"].endswith("tool_use")]
        texts = [_read_block(block) for block in blocks if not block["type"].endswith(("tool_use", "tool_result"))]
        conversation.add(message["role"], texts, tool_calls(calls))
        for block in blocks:
            if block["type"].endswith("_tool_result"):  # of a tool that the provider ran, within the same turn
                conversation.add_result(content.label_other(block.get("content")), block.get("tool_use_id"))
    settings = content.read_settings(body, "system", "messages", "container", "thread")
    container = body.get("container")
    if isinstance(container, dict):
        settings["container"], container = content.without_ids(container), container.get("id")
    refers_back = bool(container or (body.get("thread") or {}).get("previous_message_id"))
    return Prompt(model, conversation.messages, settings, refers_back)


def _read_block(block: Json) -> str:
    match block:
        case str(text) | {"text": str(text)} | {"source": {"type": "text", "data": str(text)}}:
            return text
        case {"type": "thinking" | "redacted_thinking"}:
            return ""
        case {"source": {"data": str(data)} | {"url": str(data)} as source}:
            return label_data(source.get("media_type") or block["type"], data)
    return content.label_other(block)


@reply_reader
def read_reply(body: bytes) -> Reply:
    if streams.is_frames(body):
        chunks = (base64.b64decode(chunk["bytes"]) for _, chunk in streams.read_frames(body))
        data = _join_events(map(streams.read_object, chunks))
    else:
        data = _join_events(streams.read_sse(body)) if streams.is_sse(body) else streams.read_object(body)
    blocks = data["content"]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    reply = Reply(
        content.mark_filtered(text) if data.get("stop_reason") == "refusal" else text,
        tool_calls([block for block in blocks if block["type"].endswith("tool_use")]),
        reasoning=join(block["thinking"] for block in blocks if block["type"] == "thinking") or None,
        model=optional_text(data.get("model")),
    )
    return with_usage(reply, _add_compactions(data.get("usage") or {}))


def _add_compactions(usage: Json) -> Json:
    """Summarising a long conversation is billed, but left out of the totals."""
    extras = [step for step in usage.get("iterations") or () if step["type"] == "compaction"]
    counts = {key: count for key, count in usage.items() if key.endswith("_tokens")}
    return usage | {key: token_count(count, *(step.get(key) for step in extras)) for key, count in counts.items()}


def _join_events(events: Iterable[Json]) -> Json:
    data: dict[str, Json] = {}
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = {}
    done = False
    for event in events:
        match event.get("type"):
            case "message_start":
                data = event["message"]
                blocks = dict(enumerate(data.get("content") or ()))
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                for key in ("text", "thinking", "partial_json"):
                    if piece := event["delta"].get(key):
                        pieces.setdefault((event["index"], key), []).append(piece)
            case "message_delta":  # its counts are totals, and null where they have not changed
                counts = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
                data |= {"stop_reason": event["delta"].get("stop_reason"), "usage": (data.get("usage") or {}) | counts}
            case "message_stop":
                done = True
    if not done:
        raise streams.unfinished()
    for (index, key), texts in pieces.items():
        blocks[index]["input" if key == "partial_json" else key] = (blocks[index].get(key) or "") + "".join(texts)
    return data | {"content": list(blocks.values())}


PROTOCOL = Protocol("anthropic", read_request, read_reply, _ROUTE.swap_model)
