"""OpenAI's embeddings."""

from casewatch.core.model import Reply
from casewatch.core.values import Json, as_text, digest
from casewatch.systems.protocols import chat, content, streams
from casewatch.systems.protocols.model import Prompt, Protocol, Route, reply_reader
from casewatch.systems.replies import optional_text, with_usage

_ROUTE = Route(r"(?:/deployments/([^/]+))?/embeddings")


def build_body(prompt: str | None, value: Json, schema: Json) -> dict[str, Json]:
    return {"input": value}


def read_request(path: str, body: Json) -> Prompt:
    model, inputs = _ROUTE.read_model(path, body), content.as_list(body["input"])
    inputs = [inputs] if isinstance(inputs[0], int) else inputs
    messages = [{"role": "user", "content": _read_input(item)} for item in inputs]
    return Prompt(model, messages, content.read_settings(body, "input", "encoding_format"))


def _read_input(item: Json) -> str:
    """LangChain sends tokens in place of text."""
    return f"[{len(item):,} tokens, {digest(item)[:8]}]" if isinstance(item, list) else chat.read_part(item)


@reply_reader
def read_reply(body: bytes) -> Reply:
    data = streams.read_object(body)
    label = content.label_vectors([item["embedding"] for item in data["data"]])
    return _with_input_tokens(Reply(label, model=optional_text(data.get("model")), output_tokens=0), data)


def read_answer(data: Json) -> Reply:
    """The vector itself."""
    return _with_input_tokens(Reply(as_text([float(x) for x in data["data"][0]["embedding"]]), output_tokens=0), data)


def _with_input_tokens(reply: Reply, data: Json) -> Reply:
    if not (usage := data.get("usage")):
        return reply
    return with_usage(reply, {"prompt_tokens": usage.get("total_tokens"), **usage, "output_tokens": 0})


PROTOCOL = Protocol("embeddings", read_request, read_reply, _ROUTE.swap_model, deterministic=True)
