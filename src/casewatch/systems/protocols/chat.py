"""OpenAI's Chat Completions, which Azure and most other servers also speak."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from casewatch.core.messages import AS_RECEIVED, as_messages
from casewatch.core.model import Reply
from casewatch.core.redaction import excerpt
from casewatch.core.values import Json, as_text
from casewatch.systems import CallError
from casewatch.systems.protocols import content, streams
from casewatch.systems.protocols.content import Conversation, as_list, join, label_data
from casewatch.systems.protocols.model import Prompt, Protocol, Route, reply_reader
from casewatch.systems.replies import optional_text, tool_calls, with_usage

CUT_OFF = "the reply was cut off at the token limit; raise max_completion_tokens (or max_output_tokens) in `params`"
_ROUTE = Route(r"(?:/deployments/([^/]+))?/chat/completions")
# Gemini gives its own reasons, alone or as in "content_filter: RECITATION".
_FILTERED = re.compile(
    r"content_filter|refusal|sensitive|guardrail|(image_)?(safety|recitation|prohibited)|blocklist|spii|model_armor"
)
_FAILED = re.compile(
    r"(network_)?error|abort|cancel|insufficient_system_resource|function_call_filter|malformed|unexpected_tool_call"
    r"|too_many_tool_calls|other$|language$"
)
_TOO_LONG = re.compile(r"(model_|max_)?length|max_(output_)?tokens|model_context_window_exceeded")


def build_body(prompt: str | None, value: Json, schema: Json) -> dict[str, Json]:
    body: dict[str, Json] = {"messages": [_build_message(message) for message in list_messages(prompt, value)]}
    if schema:
        body["response_format"] = {"type": "json_schema", "json_schema": build_format(schema)}
    return body


def list_messages(prompt: str | None, value: Json) -> list[dict[str, Json]]:
    return ([{"role": "system", "content": prompt}] if prompt else []) + as_messages(value)


def _build_message(message: dict[str, Json]) -> dict[str, Json]:
    """A model's own turn goes back as it came, less the empty fields, which some servers send and do not take."""
    if not (received := message.get(AS_RECEIVED)):
        return message
    kept = {key: item for key, item in received.items() if item not in (None, []) and key != "function_call"}
    # The loop has given an id to any call that lacked one.
    pairs = zip(message["tool_calls"], as_list(received.get("tool_calls")) or message["tool_calls"], strict=True)
    calls = [made | sent | {"id": made["id"]} if "function" in sent else made for made, sent in pairs]
    return {"role": "assistant", "content": None} | kept | {"tool_calls": calls}


def build_format(schema: Json) -> dict[str, Json]:
    return {"name": "verdict", "strict": True, "schema": schema}


def read_request(path: str, body: Json) -> Prompt:
    model, conversation = _ROUTE.read_model(path, body), Conversation()
    for message in body["messages"]:
        texts = [read_part(part) for part in as_list(message.get("content") or message.get("refusal"))]
        if message["role"] in ("tool", "function"):
            conversation.add_result(join(texts), message.get("tool_call_id"), message.get("name"))
        else:
            calls = tool_calls(message.get("tool_calls") or message.get("function_call"))
            conversation.add(message["role"], texts, calls)
    return Prompt(model, conversation.messages, content.read_settings(body, "messages"))


def read_part(part: Json) -> str:
    """A part of a message in either of OpenAI's APIs."""
    match part:
        case str(text) | {"text": str(text)} | {"refusal": str(text)}:
            return text
        case {"image_url": str(url) | {"url": str(url)}}:
            return label_data("image", url)
        case {"input_audio": {"data": str(data)} as audio}:
            return label_data(f"audio/{audio.get('format')}", data)
        case {"file": {"file_data": str(data)}} | {"file_data": str(data)} | {"file_url": str(data)}:
            return label_data("file", data)
        case {"type": "thinking" | "redacted_thinking" | "reasoning"}:
            return ""
    return content.label_other(part)


@reply_reader
def read_reply(body: bytes) -> Reply:
    data = join_chunks(streams.read_sse(body)) if streams.is_sse(body) else streams.read_object(body)
    replies = [_read_choice(data, choice) for choice in data["choices"]]
    # With `n`, the application may use any of the choices.
    calls = tuple(call for reply in replies for call in reply.tool_calls)
    return replace(replies[0], output=join(reply.output for reply in replies), tool_calls=calls)


def read_answer(data: Json) -> Reply:
    """For a model that is itself the system under test: a reply that is cut off or empty is no answer."""
    choice = data["choices"][0]
    if _TOO_LONG.match(finish := _read_finish(choice)):
        raise CallError(CUT_OFF)
    reply, message = _read_choice(data, choice), choice.get("message") or {}
    if _FILTERED.match(finish) and not message.get("refusal") and finish != "refusal":
        refuse_half(reply, finish)
    return finish_answer(reply, data, message)


def refuse_half(reply: Reply, cause: str) -> None:
    """A filter that lets nothing through has refused. One that stops the model half way has left no answer."""
    if reply.output != content.FILTERED or reply.tool_calls:
        begun = reply.output.removesuffix(content.FILTERED).strip()
        raise CallError(f"the provider's content filter cut the reply off ({cause}): {excerpt(begun, 300)}")


def finish_answer(reply: Reply, data: Json, turn: Json) -> Reply:
    if not reply.output.strip() and not reply.tool_calls:
        raise CallError(f"the model replied with neither text nor tool calls: {excerpt(data, 400)}")
    return replace(reply, as_received=turn) if reply.tool_calls else reply


def _read_finish(choice: Json) -> str:
    finish = str(choice.get("finish_reason")).lower()
    if finish == "stop" and choice.get("native_finish_reason"):  # OpenRouter's "stop" also stands for some faults
        finish = str(choice["native_finish_reason"]).lower()
    if choice.get("error") or _FAILED.match(finish):
        raise streams.failed(choice)
    return finish


def _read_choice(data: Json, choice: Json) -> Reply:
    finish, message = _read_finish(choice), choice.get("message") or {}
    text = content.mark_filtered(_read_text(message)) if _FILTERED.match(finish) else _read_text(message)
    text, reasoning = content.split_thought(text, _read_reasoning(message))
    calls = tool_calls(message.get("tool_calls") or message.get("function_call"))
    # Ollama names itself, and llama.cpp its build.
    self_hosted = bool(re.fullmatch(r"fp_ollama|b[0-9]+-[0-9a-f]+", str(data.get("system_fingerprint"))))
    reply = Reply(text, calls, reasoning=reasoning, model=optional_text(data.get("model")), self_hosted=self_hosted)
    return with_usage(reply, data.get("usage"), data.get("service_tier"))


def _read_text(message: Json) -> str:
    text = message.get("content") or message.get("refusal") or (message.get("audio") or {}).get("transcript") or ""
    return text if isinstance(text, str) else "".join(part["text"] for part in text if part.get("type") == "text")


def _read_reasoning(message: Json) -> str | None:
    return optional_text(message.get("reasoning") or message.get("reasoning_content"))


def join_chunks(chunks: Iterable[Json]) -> Json:
    """The reply that would have come without streaming."""
    data: dict[str, Json] = {}
    pieces: dict[int, list[Json]] = {}
    done = False
    for chunk in chunks:
        done = done or chunk is streams.DONE
        usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage")
        data |= {key: chunk[key] for key in ("model", "service_tier", "system_fingerprint") if chunk.get(key)}
        data["usage"] = usage or data.get("usage")
        for choice in chunk.get("choices") or ():
            _read_finish(choice)
            pieces.setdefault(choice.get("index") or 0, []).append(choice)
    choices = [_join_choice(pieces[index]) for index in sorted(pieces)]
    if not choices or not (done or all(choice["finish_reason"] for choice in choices)):
        raise streams.unfinished()
    return data | {"choices": choices}


def _join_choice(pieces: list[Json]) -> Json:
    deltas = [piece.get("delta") or {} for piece in pieces]
    message: dict[str, Json] = {
        "content": "".join(map(_read_text, deltas)),
        "tool_calls": _join_calls(deltas),
        "reasoning_details": _join_details(deltas),
    }
    for key in ("reasoning", "reasoning_content", "refusal"):  # a model wants its reasoning back under the same name
        message[key] = "".join(optional_text(delta.get(key)) or "" for delta in deltas) or None
    last: Json = next((piece for piece in reversed(pieces) if piece.get("finish_reason")), {})
    return {"message": message} | {key: last.get(key) for key in ("finish_reason", "native_finish_reason")}


def _join_details(deltas: list[Json]) -> list[Json]:
    """OpenRouter's blocks of reasoning, whose text comes in pieces and whose signature comes last."""
    blocks: list[Json] = []
    for piece in (piece for delta in deltas for piece in as_list(delta.get("reasoning_details"))):
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
        if key and blocks and all(blocks[-1].get(name) == piece.get(name) for name in ("type", "index")):
            text = (blocks[-1].get(key) or "") + (piece.get(key) or "")
            blocks[-1] |= {name: value for name, value in piece.items() if value} | {key: text}
        else:
            blocks.append(dict(piece))
    return blocks


def _join_calls(deltas: list[Json]) -> list[Json]:
    calls: list[Json] = []
    latest: dict[int | None, Json] = {}
    for piece in (
        piece for delta in deltas for piece in as_list(delta.get("tool_calls") or delta.get("function_call"))
    ):
        function = piece.get("function") or piece.get("custom") or piece
        call = latest.get(piece.get("index"))
        # Some servers give every call the same index, or none; others give every piece a new id.
        if call is None or (function.get("name") and call["name"] and piece.get("id") not in (None, "", call["id"])):
            call = latest[piece.get("index")] = {"id": piece.get("id"), "name": None, "arguments": ""}
            calls.append(call)
        call["name"] = call["name"] or function.get("name")
        call["arguments"] += as_text(function.get("arguments") or function.get("input") or "")
        call["extra_content"] = piece.get("extra_content") or call.get("extra_content")
    return calls


PROTOCOL = Protocol("chat", read_request, read_reply, _ROUTE.swap_model)
