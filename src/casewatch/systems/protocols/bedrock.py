"""Amazon Bedrock's Converse and ConverseStream."""

from collections.abc import Iterable

from casewatch.core.model import Reply, ToolCall
from casewatch.core.values import Json, as_text
from casewatch.systems.protocols import content, streams
from casewatch.systems.protocols.content import Conversation, join, label_data
from casewatch.systems.protocols.model import Prompt, Protocol, Route, reply_reader
from casewatch.systems.replies import token_count, tool_calls

_ROUTE = Route(r"/model/(.+)/converse(?:-stream)?")


def read_request(path: str, body: Json) -> Prompt:
    model, conversation = _ROUTE.read_model(path, body), Conversation()
    conversation.add("system", map(_read_text, body.get("system") or ()))
    for message in body["messages"]:
        blocks = message["content"]
        for result in (block["toolResult"] for block in blocks if "toolResult" in block):
            conversation.add_result(join(map(_read_text, result["content"])), result["toolUseId"])
        conversation.add(message["role"], map(_read_text, blocks), _read_calls(blocks))
    return Prompt(model, conversation.messages, content.read_settings(body, "system", "messages"))


def _read_text(block: Json) -> str:
    ((kind, value),) = block.items()
    match kind, value:
        case ("text", str(text)) | ("guardContent", {"text": {"text": str(text)}}):
            return text
        case (("toolUse" | "toolResult" | "reasoningContent" | "cachePoint"), _):
            return ""
        case ("json", _):
            return as_text(value)
        case ("citationsContent", {"content": list(parts)}):
            return "".join(part["text"] for part in parts)
        case (_, {"source": {"bytes": str(data)} | {"s3Location": {"uri": str(data)}}}):
            return label_data(f"{kind}/{value.get('format')}", data)
    return content.label_other(block)


def _read_calls(blocks: list[Json]) -> tuple[ToolCall, ...]:
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    return tool_calls([use | {"id": use["toolUseId"]} for use in uses])


@reply_reader
def read_reply(body: bytes) -> Reply:
    data = _join_events(streams.read_frames(body)) if streams.is_frames(body) else streams.read_object(body)
    blocks, usage = data["output"]["message"]["content"], data.get("usage") or {}
    text = "".join(map(_read_text, blocks))
    thoughts = (block.get("reasoningContent", {}).get("reasoningText", {}).get("text") for block in blocks)
    read, written = usage.get("cacheReadInputTokens"), usage.get("cacheWriteInputTokens")
    return Reply(
        content.mark_filtered(text) if data.get("stopReason") == "content_filtered" else text,
        _read_calls(blocks),
        reasoning=join(thoughts) or None,
        input_tokens=token_count(usage.get("inputTokens"), read, written),
        cached_tokens=token_count(read) or 0,
        cache_write_tokens=token_count(written) or 0,
        output_tokens=token_count(usage.get("outputTokens")),
    )


def _join_events(events: Iterable[tuple[str, Json]]) -> Json:
    uses: dict[int, Json] = {}
    deltas: dict[int, list[Json]] = {}
    ends: dict[str, Json] = {}
    for kind, event in events:
        if kind == "contentBlockStart" and "toolUse" in event["start"]:
            uses[event["contentBlockIndex"]] = event["start"]["toolUse"]
        elif kind == "contentBlockDelta":
            deltas.setdefault(event["contentBlockIndex"], []).append(event["delta"])
        elif kind in ("messageStop", "metadata"):
            ends[kind] = event
    if len(ends) < 2:
        raise streams.unfinished()
    blocks = [_join_block(uses.get(index), deltas.get(index, [])) for index in sorted(uses | deltas)]
    data: Json = ends["messageStop"] | ends["metadata"]
    return data | {"output": {"message": {"content": blocks}}}


def _join_block(use: Json, deltas: list[Json]) -> Json:
    if use:
        return {"toolUse": use | {"input": "".join(delta["toolUse"]["input"] for delta in deltas)}}
    if thought := "".join(delta.get("reasoningContent", {}).get("text", "") for delta in deltas):
        return {"reasoningContent": {"reasoningText": {"text": thought}}}
    return {"text": "".join(delta.get("text", "") for delta in deltas)}


PROTOCOL = Protocol("bedrock", read_request, read_reply, _ROUTE.swap_model)
