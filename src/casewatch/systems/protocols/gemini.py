"""Google's Gemini, at its own API and on Vertex."""

import re

import msgspec

from casewatch.core.model import Reply, ToolCall
from casewatch.core.values import Json, as_text
from casewatch.systems.protocols import content, streams
from casewatch.systems.protocols.content import Conversation, as_list, join, label_data
from casewatch.systems.protocols.model import Prompt, Protocol, Route, reply_reader
from casewatch.systems.replies import optional_text, token_count, tool_calls

_MODEL = r"/(?:models|tunedModels|endpoints)/([^/:]+)(?::|%3A)"
_ROUTE = Route(_MODEL + "(?:generateContent|streamGenerateContent)")
_EMBEDDING_ROUTE = Route(_MODEL + "(?:embedContent|batchEmbedContents|predict)")
_FILTERS = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)


def _camel_case(data: Json) -> dict[str, Json]:
    """The API takes both spellings of a key, and clients use both."""
    return {re.sub("_(.)", lambda m: m[1].upper(), key): value for key, value in data.items() if value is not None}


def _read_parts(message: Json) -> list[dict[str, Json]]:
    parts = as_list(message.get("parts")) if isinstance(message, dict) else as_list(message)
    return [{"text": part} if isinstance(part, str) else _camel_case(part) for part in parts]


def read_request(path: str, body: Json) -> Prompt:
    model, conversation, body = _ROUTE.read_model(path, body), Conversation(), _camel_case(body)
    conversation.add("system", map(_read_text, _read_parts(body.get("systemInstruction"))))
    for message in as_list(body["contents"]):
        parts = _read_parts(message)
        for result in (part["functionResponse"] for part in parts if "functionResponse" in part):
            conversation.add_result(as_text(result.get("response")), result.get("id"), result.get("name"))
        conversation.add(message.get("role") or "user", map(_read_text, parts), _read_calls(parts))
    settings = content.read_settings(body, "contents", "systemInstruction", "cachedContent")
    return Prompt(model, conversation.messages, settings, refers_back="cachedContent" in body)


def _read_text(part: Json) -> str:
    if part.get("thought") or _read_call(part) or part.keys() & {"functionResponse", "toolResponse"}:
        return ""
    if "text" in part:
        return join([part["text"]])
    if media := _camel_case(part.get("inlineData") or part.get("fileData") or {}):
        return label_data(media.get("mimeType", "file"), media.get("data") or media["fileUri"])
    rest = {key: value for key, value in part.items() if key not in ("thought", "thoughtSignature")}
    return content.label_other(rest) if rest else ""


def _read_call(part: Json) -> Json:
    """The first two kinds are of tools that Google runs."""
    if code := part.get("executableCode"):
        return {"name": "code_execution", "args": content.without_ids(code)}
    if call := _camel_case(part.get("toolCall") or {}):
        return call | {"name": call.get("toolName") or call["toolType"].lower()}
    return part.get("functionCall")


def _read_calls(parts: list[Json]) -> tuple[ToolCall, ...]:
    calls = list(filter(None, map(_read_call, parts)))
    if any(call.get("partialArgs") or call.get("willContinue") for call in calls):
        raise ValueError("a call's arguments are streamed in pieces")
    return tool_calls(calls)


@reply_reader
def read_reply(body: bytes) -> Reply:
    chunks = _read_chunks(body)
    candidates: dict[int, list[Json]] = {}
    for candidate in (candidate for chunk in chunks for candidate in chunk.get("candidates") or ()):
        candidates.setdefault(candidate.get("index") or 0, []).append(candidate)
    blocked = any((chunk.get("promptFeedback") or {}).get("blockReason") for chunk in chunks)
    ends = [{piece.get("finishReason") for piece in pieces} - {None, ""} for pieces in candidates.values()]
    if body.lstrip().startswith(b"{"):
        if not (candidates or blocked or "usageMetadata" in chunks[0]):
            raise ValueError("the reply has no candidates")
    elif not (blocked or (ends and all(ends))):
        raise streams.unfinished()
    answers = [
        [part for piece in pieces for part in _read_parts(piece.get("content"))] for pieces in candidates.values()
    ]
    parts = [part for answer in answers for part in answer]
    text = join("".join(map(_read_text, answer)) for answer in answers)
    latest = {key: value for chunk in chunks for key, value in chunk.items() if value}
    usage = latest.get("usageMetadata", {})
    sent = token_count(usage.get("promptTokenCount"), usage.get("toolUsePromptTokenCount"))
    # A count of zero is left out, and thinking is counted apart.
    received = token_count(usage.get("candidatesTokenCount", 0), usage.get("thoughtsTokenCount"))
    return Reply(
        content.mark_filtered(text) if blocked or any(end.intersection(_FILTERS) for end in ends) else text,
        _read_calls(parts),
        reasoning="".join(part.get("text", "") for part in parts if part.get("thought")) or None,
        model=optional_text(latest.get("modelVersion")),
        input_tokens=sent,
        cached_tokens=token_count(usage.get("cachedContentTokenCount")) or 0,
        output_tokens=None if sent is None else received,
    )


def _read_chunks(body: bytes) -> list[dict[str, Json]]:
    if streams.is_sse(body):
        return list(streams.read_sse(body))
    try:
        return [streams.refuse_error(chunk) for chunk in as_list(msgspec.json.decode(body))]
    except msgspec.DecodeError as error:
        if body.lstrip().startswith(b"[") and "truncated" in str(error):  # without `alt=sse`, a stream is one array
            raise streams.unfinished() from None
        raise


def read_embedding_request(path: str, body: Json) -> Prompt:
    model = _EMBEDDING_ROUTE.read_model(path, body)
    if ":predict" in path and "embedding" not in model:
        raise ValueError("Vertex serves models of every kind at this path")
    requests = body.get("requests") or body.get("instances") or [body]
    messages = [{"role": "user", "content": join(map(_read_text, _read_parts(item["content"])))} for item in requests]
    return Prompt(model, messages, content.read_settings(requests[0] | body, "requests", "instances", "content"))


@reply_reader
def read_embeddings(body: bytes) -> Reply:
    data = streams.read_object(body)
    sent = (data.get("usageMetadata") or {}).get("promptTokenCount")
    if "predictions" in data:
        items = [prediction["embeddings"] for prediction in data["predictions"]]
        counts: list[Json] = [(item.get("statistics") or {}).get("token_count") for item in items]
        sent = None if None in counts else int(min(sum(counts), 2**40))
    else:
        items = data.get("embeddings") or [data["embedding"]]
    label = content.label_vectors([item["values"] for item in items])
    return Reply(label, input_tokens=token_count(sent), output_tokens=0)


def swap_model(path: str, body: Json, model: str) -> tuple[str, Json]:
    name = model.removeprefix("models/")
    route = _ROUTE if "enerateContent" in path else _EMBEDDING_ROUTE

    def rename(request: Json) -> Json:
        return request | {"model": f"models/{name}"} if "model" in request else request

    batch = {"requests": [rename(request) for request in body["requests"]]} if body.get("requests") else {}
    return route.swap_model(path, body, name)[0], rename(body) | batch


PROTOCOL = Protocol("gemini", read_request, read_reply, swap_model)
EMBEDDINGS = Protocol("gemini", read_embedding_request, read_embeddings, swap_model, deterministic=True)
