"""Ollama's own API. Its OpenAI-compatible paths are read as OpenAI's."""

from casewatch.core.model import Reply
from casewatch.core.values import Json, digest
from casewatch.systems.protocols import content, streams
from casewatch.systems.protocols.content import Conversation, as_list, join
from casewatch.systems.protocols.model import Prompt, Protocol, Route, reply_reader
from casewatch.systems.replies import optional_text, token_count, tool_calls

_ROUTE = Route(r"/api/(?:chat|generate)")
_EMBEDDING_ROUTE = Route(r"/api/(?:embed|embeddings)")


def read_request(path: str, body: Json) -> Prompt:
    model, conversation = _ROUTE.read_model(path, body), Conversation()
    conversation.add("system", as_list(body.get("system")))
    if tokens := body.get("context"):  # the earlier turns of /api/generate
        conversation.add("assistant", [f"[{len(tokens):,} tokens, {digest(tokens)[:8]}]"])
    for message in body.get("messages") or [{"role": "user", "content": body["prompt"], "images": body.get("images")}]:
        texts = [message.get("content"), *(content.label_data("image", data) for data in message.get("images") or ())]
        if message["role"] == "tool":
            name = message.get("tool_name") or message.get("name")
            conversation.add_result(join(texts), message.get("tool_call_id"), name)
        else:
            conversation.add(message["role"], texts, tool_calls(message.get("tool_calls")))
    settings = content.read_settings(body, "messages", "system", "prompt", "images", "context")
    return Prompt(model, conversation.messages, settings)


@reply_reader
def read_reply(body: bytes) -> Reply:
    chunks = streams.read_lines(body)
    last = chunks[-1]
    if not last["done"]:
        raise streams.unfinished()
    pieces = [chunk.get("message") or chunk for chunk in chunks]
    text = "".join(piece.get("content") or piece.get("response") or "" for piece in pieces)
    text, reasoning = content.split_thought(text, "".join(piece.get("thinking") or "" for piece in pieces) or None)
    return Reply(
        text,
        tool_calls([call for piece in pieces for call in piece.get("tool_calls") or ()]),
        reasoning=reasoning,
        model=optional_text(last.get("model")),
        input_tokens=token_count(last.get("prompt_eval_count")),
        output_tokens=token_count(last.get("eval_count")),
        self_hosted=True,
    )


def read_embedding_request(path: str, body: Json) -> Prompt:
    model, inputs = _EMBEDDING_ROUTE.read_model(path, body), as_list(body.get("input") or body["prompt"])
    messages = [{"role": "user", "content": join([text])} for text in inputs]
    return Prompt(model, messages, content.read_settings(body, "input", "prompt"))


@reply_reader
def read_embeddings(body: bytes) -> Reply:
    data = streams.read_object(body)
    return Reply(
        content.label_vectors(data.get("embeddings") or [data["embedding"]]),
        model=optional_text(data.get("model")),
        input_tokens=token_count(data.get("prompt_eval_count")),
        output_tokens=0,
        self_hosted=True,
    )


PROTOCOL = Protocol("ollama", read_request, read_reply, _ROUTE.swap_model)
EMBEDDINGS = Protocol("ollama", read_embedding_request, read_embeddings, _EMBEDDING_ROUTE.swap_model, True)
