"""The bodies of OpenAI's APIs: what is sent to Chat Completions and Responses, and what comes back."""

import re

from casewatch.core.messages import as_messages
from casewatch.core.model import Reply
from casewatch.core.redaction import excerpt
from casewatch.core.values import Json, as_text
from casewatch.systems import CallError
from casewatch.systems.replies import optional_text, tool_calls, with_usage

FILTERED = "[refused by the provider's content filter]"
# Some chat templates put the opening tag in the prompt, so that only the closing one comes back.
_THOUGHT = re.compile(r"\s*<think>(.*?)(?:</think>|\Z)|(?!.*<think>)(.*?)\n</think>(?:\n|\Z)", re.DOTALL)
_CUT_OFF = "the reply was cut off at the token limit; raise max_completion_tokens (or max_output_tokens) in `params`"


def chat_body(prompt: str | None, value: Json, schema: Json) -> dict[str, Json]:
    body: dict[str, Json] = {
        "messages": ([{"role": "system", "content": prompt}] if prompt else []) + as_messages(value)
    }
    if schema:
        body["response_format"] = {"type": "json_schema", "json_schema": _format(schema)}
    return body


def responses_body(prompt: str | None, value: Json, schema: Json) -> dict[str, Json]:
    items = [item for message in chat_body(prompt, value, None)["messages"] for item in _items(message)]
    # Unless told otherwise, this API keeps every reply for a month.
    body: dict[str, Json] = {"input": items, "store": False}
    if schema:
        body["text"] = {"format": {"type": "json_schema", **_format(schema)}}
    return body


def _format(schema: Json) -> dict[str, Json]:
    return {"name": "verdict", "strict": True, "schema": schema}


def _items(message: dict[str, Json]) -> list[Json]:
    """A Chat Completions message as input items of Responses."""
    role, content = message["role"], message.get("content")
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": as_text(content)}]
    if isinstance(content, list):
        content = [_part(part, "output_text" if role == "assistant" else "input_text") for part in content]
    return ([{"role": role, "content": content}] if content is not None else []) + [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": as_text(call.args)}
        for call in tool_calls(message.get("tool_calls"))
    ]


def _part(part: Json, text_type: str) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": text_type, "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
    return part


def chat_reply(data: Json) -> Reply:
    choice = data["choices"][0]
    finish = str(choice.get("finish_reason")).lower()
    if choice.get("error") or finish in ("error", "abort", "insufficient_system_resource"):
        raise CallError(f"the reply holds an error: {excerpt(choice, 400)}", "busy")
    if finish in ("length", "model_length", "max_tokens"):
        raise CallError(_CUT_OFF)
    message = choice.get("message") or {}
    text = message.get("content") or message.get("refusal") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    if finish == "content_filter":
        text = f"{text}\n{FILTERED}".lstrip()
    calls = message.get("tool_calls") or message.get("function_call")
    return _reply(data, text, calls, optional_text(message.get("reasoning") or message.get("reasoning_content")))


def responses_reply(data: Json) -> Reply:
    cause = (data.get("incomplete_details") or {}).get("reason")
    if cause == "max_output_tokens":
        raise CallError(_CUT_OFF)
    if data.get("status", "completed") != "completed" and cause != "content_filter":
        raise CallError(f"the reply is {data['status']}, not completed: {excerpt(data, 400)}")
    items = data["output"]
    messages = [item for item in items if item["type"] == "message" and item.get("phase") != "commentary"]
    text = "".join(part.get("text") or part.get("refusal") or "" for item in messages for part in item["content"])
    if cause:
        text = f"{text}\n{FILTERED}".lstrip()
    thoughts = [part["text"] for item in items if item["type"] == "reasoning" for part in item.get("summary") or ()]
    return _reply(data, text, [item for item in items if item["type"] == "function_call"], "\n".join(thoughts) or None)


def _reply(data: Json, text: str, calls: Json, reasoning: str | None) -> Reply:
    if thought := _THOUGHT.match(text):  # from a server with no parser for reasoning
        text, reasoning = text[thought.end() :].lstrip(), (thought[1] or thought[2] or "").strip() or reasoning
    if not text.strip() and not calls:
        raise CallError(f"the model replied with neither text nor tool calls: {excerpt(data, 400)}")
    reply = Reply(text, tool_calls(calls), reasoning=reasoning, model=optional_text(data.get("model")))
    return with_usage(reply, data.get("usage"))


def embeddings_body(prompt: str | None, value: Json, schema: Json) -> dict[str, Json]:
    return {"input": value}


def embeddings_reply(data: Json) -> Reply:
    reply = Reply(as_text([float(x) for x in data["data"][0]["embedding"]]), output_tokens=0)
    return with_usage(reply, {**data["usage"], "output_tokens": 0}) if data.get("usage") else reply


APIS = {
    "chat": ("/chat/completions", chat_body, chat_reply),
    "responses": ("/responses", responses_body, responses_reply),
    "embeddings": ("/embeddings", embeddings_body, embeddings_reply),
}
