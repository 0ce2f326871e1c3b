"""Which API a request is for."""

from contextlib import suppress

from casewatch.core.values import Json
from casewatch.systems import CallError
from casewatch.systems.protocols import anthropic, bedrock, chat, embeddings, gemini, ollama, responses
from casewatch.systems.protocols.model import MALFORMED, Prompt, Protocol

PROTOCOLS = (
    chat.PROTOCOL,
    responses.PROTOCOL,
    embeddings.PROTOCOL,
    anthropic.PROTOCOL,
    gemini.PROTOCOL,
    gemini.EMBEDDINGS,
    bedrock.PROTOCOL,
    ollama.PROTOCOL,
    ollama.EMBEDDINGS,
)


def recognise(path: str, body: Json) -> tuple[Protocol, Prompt] | None:
    """The protocol and prompt of a POST, or None if it is no model call that can be read and replayed."""
    path = path.partition("?")[0].rstrip("/")
    for protocol in PROTOCOLS:
        with suppress(CallError, *MALFORMED):
            prompt = protocol.read_request(path, body)
            if isinstance(prompt.model, str) and prompt.model and (prompt.messages or prompt.refers_back):
                return protocol, prompt
    return None
