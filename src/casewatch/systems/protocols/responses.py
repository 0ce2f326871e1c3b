"""OpenAI's Responses."""

from collections.abc import Iterable

from casewatch.core.messages import AS_RECEIVED
from casewatch.core.model import Reply, ToolCall
from casewatch.core.redaction import excerpt
from casewatch.core.values import Json, as_text
from casewatch.systems import CallError
from casewatch.systems.protocols import chat, content, streams
from casewatch.systems.protocols.content import Conversation, as_list, join
from casewatch.systems.protocols.model import Prompt, Protocol, Route, reply_reader
from casewatch.systems.replies import optional_text, tool_calls, with_usage

_ROUTE = Route(r"(?:/deployments/([^/]+))?/responses")
_ARGUMENTS = ("action", "actions", "operation", "queries", "code", "arguments", "revised_prompt")


def build_body(prompt: str | None, value: Json, schema: Json) -> dict[str, Json]:
    items = [item for message in chat.list_messages(prompt, value) for item in _build_items(message)]
    # Unless told otherwise, this API keeps every reply for a month.
    body: dict[str, Json] = {"input": items, "store": False}
    if schema:
        body["text"] = {"format": {"type": "json_schema", **chat.build_format(schema)}}
    return body


def _build_items(message: dict[str, Json]) -> list[Json]:
    """A Chat Completions message as input items."""
    if received := message.get(AS_RECEIVED):
        return _replay(received)
    role, parts = message["role"], message.get("content")
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": as_text(parts)}]
    if isinstance(parts, list):
        parts = [_build_part(part, "output_text" if role == "assistant" else "input_text") for part in parts]
    return ([{"role": role, "content": parts}] if parts is not None else []) + [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": as_text(call.args)}
        for call in tool_calls(message.get("tool_calls"))
    ]


def _replay(items: list[Json]) -> list[Json]:
    """A model's own turn, with its reasoning and each message's `phase`.

    Nothing is stored, so reasoning that is only an id cannot go back; nor then can the ids of the items tied to it.
    """
    kept = [
        item for item in items if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content")
    ]
    if any(item["type"] == "reasoning" for item in kept):
        return kept
    plain = ("message", "function_call")
    return [
        {key: field for key, field in item.items() if key not in ("id", "status") or item["type"] not in plain}
        for item in kept
    ]


def _build_part(part: Json, text_type: str) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": text_type, "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
    return part


def read_request(path: str, body: Json) -> Prompt:
    model, conversation = _ROUTE.read_model(path, body), Conversation()
    if body.get("background") or body.get("conversation"):
        raise ValueError("the request changes what the provider keeps, so a recorded reply cannot stand for it")
    conversation.add("system", as_list(body.get("instructions")))
    refers_back = bool(body.get("previous_response_id"))
    for item in as_list(body.get("input")):
        item = {"role": "user", "content": item} if isinstance(item, str) else item
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind == "message":
            conversation.add(item["role"], map(chat.read_part, as_list(item["content"])))
        elif kind.endswith("_call"):
            conversation.add("assistant", [], _read_calls([item]))
        elif kind.endswith("_call_output"):
            conversation.add_result(join(map(chat.read_part, as_list(item.get("output")))), item.get("call_id"))
        elif kind == "item_reference" or (kind == "reasoning" and not item.get("encrypted_content")):
            refers_back = refers_back or bool(item["id"] if kind == "item_reference" else item.get("id"))
        elif kind != "reasoning":
            conversation.add(item.get("role", "user"), [content.label_other(item)])
    settings = content.read_settings(body, "input", "instructions", "previous_response_id")
    return Prompt(model, conversation.messages, settings, refers_back)


def _read_calls(items: list[Json]) -> tuple[ToolCall, ...]:
    """A tool that is built into the API has no name, but a type such as `web_search_call`."""
    return tool_calls([item if "name" in item else _name_call(item) for item in items])


def _name_call(item: Json) -> Json:
    args = {key: item[key] for key in _ARGUMENTS if item.get(key) is not None}
    if isinstance(action := args.get("action"), dict):
        args = {key: value for key, value in action.items() if key != "sources" and value is not None}
    return {"name": item["type"].removesuffix("_call"), "args": args, "id": item.get("call_id") or item.get("id")}


@reply_reader
def read_reply(body: bytes) -> Reply:
    data = join_events(streams.read_sse(body)) if streams.is_sse(body) else streams.read_object(body)
    if data.get("status") not in (None, "completed", "incomplete"):
        raise streams.failed(data.get("error") or f"its status is {data['status']}")
    return _read_items(data, data["output"])


def read_answer(data: Json) -> Reply:
    """For a model that is itself the system under test: its final text, and the calls that it wants answered."""
    cause = _read_cause(data)
    if cause == "max_output_tokens":
        raise CallError(chat.CUT_OFF)
    if data.get("status", "completed") != "completed" and cause != "content_filter":
        raise CallError(f"the reply is {data['status']}, not completed: {excerpt(data, 400)}")
    kinds = ("message", "reasoning", "function_call")
    items = [item for item in data["output"] if item["type"] in kinds and item.get("phase") != "commentary"]
    reply = _read_items(data, items)
    if cause == "content_filter":
        chat.refuse_half(reply, cause)
    return chat.finish_answer(reply, data, data["output"])


def _read_cause(data: Json) -> Json:
    return (data.get("incomplete_details") or {}).get("reason")


def _read_items(data: Json, items: list[Json]) -> Reply:
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    if _read_cause(data) == "content_filter":
        text = content.mark_filtered(text)
    thoughts = [
        part["text"]
        for item in items
        if item["type"] == "reasoning"
        for part in item.get("summary") or item.get("content") or ()
    ]
    text, reasoning = content.split_thought(text, join(thoughts) or None)
    calls = _read_calls([item for item in items if item["type"].endswith("_call")])
    reply = Reply(text, calls, reasoning=reasoning, model=optional_text(data.get("model")))
    return with_usage(reply, data.get("usage"), data.get("service_tier"))


def join_events(events: Iterable[Json]) -> Json:
    items, data = [], None
    for event in events:
        if event.get("type") == "response.output_item.done":
            items.append(event["item"])
        elif event.get("type") == "response.failed":
            raise streams.failed(event["response"].get("error"))
        elif event.get("type") in ("response.completed", "response.incomplete"):
            data = event["response"]
    if data is None:
        raise streams.unfinished()
    return data | {"output": data.get("output") or items}  # not every server repeats the items at the end


PROTOCOL = Protocol("responses", read_request, read_reply, _ROUTE.swap_model)
