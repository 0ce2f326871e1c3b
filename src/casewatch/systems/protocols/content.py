"""The pieces of a conversation, as they are kept whichever protocol carried them."""

import base64
import hashlib
import re
from collections.abc import Iterable

from casewatch.core.model import ToolCall
from casewatch.core.values import Json, as_text

FILTERED = "[refused by the provider's content filter]"
# Some chat templates put the opening tag in the prompt, so that only the closing one comes back.
_THOUGHT = re.compile(r"\s*<think>(.*?)(?:</think>|\Z)|(?!.*<think>)(.*?)\n</think>(?:\n|\Z)", re.DOTALL)
_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "model": "assistant",
    "function": "tool",
}
_NOT_SETTINGS = frozenset(
    {
        *("model", "stream", "stream_options", "store", "background", "keep_alive", "anthropic_version"),
        *("user", "safety_identifier", "metadata", "requestMetadata", "labels", "session_id"),
        *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "cache_control"),
        *("user_profile_id", "workspace_id", "diagnostics", "fallback_credit_token"),
    }
)
_NOT_OF_TOOLS = ("cache_control", "authorization", "authorization_token", "headers")  # the last three hold credentials
_IDS = (
    *("id", "call_id", "tool_use_id", "file_id", "container_id", "approval_request_id", "caller", "created_by"),
    *("signature", "fingerprint", "cache_control", "prompt_cache_breakpoint"),
)


class Conversation:
    """Collects messages. A turn that a protocol splits into several items becomes one message."""

    def __init__(self) -> None:
        self.messages: list[dict[str, Json]] = []
        self._tools: dict[str | None, str] = {}

    def add(self, role: str, texts: Iterable[str], calls: Iterable[ToolCall] = ()) -> None:
        role, text, calls = _ROLES[role], join(texts), list(calls)
        if role == "assistant":
            text = split_thought(text)[0]
        if calls and not text and self.messages and self.messages[-1]["role"] == role:
            message = self.messages[-1]
        elif text or calls:
            self.messages.append(message := {"role": role, "content": text})
        for call in calls:
            message.setdefault("tool_calls", []).append({"name": call.name, "args": call.args})
            self._tools[call.id] = call.name

    def add_result(self, text: str, call_id: str | None, name: str | None = None) -> None:
        name = name or (call_id and self._tools.get(call_id))
        self.messages.append({"role": "tool", "content": join([text])} | ({"name": join([name])} if name else {}))


def join(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def read_settings(body: Json, *read: str) -> dict[str, Json]:
    """What is left of a body beside the keys that were `read`."""
    settings = {
        key: value for key, value in body.items() if key not in _NOT_SETTINGS and key not in read and value is not None
    }
    for key in ("tools", "mcp_servers"):
        if isinstance(tools := settings.get(key), list):
            settings[key] = [_without(tool, *_NOT_OF_TOOLS) for tool in tools]
    return settings


def _without(value: Json, *keys: str) -> Json:
    return {key: item for key, item in value.items() if key not in keys} if isinstance(value, dict) else value


def without_ids(value: Json) -> Json:
    """For what a provider made, not for a tool's arguments or results, whose ids mean something."""
    if isinstance(value, dict):
        kept = _without(value, *_IDS).items()
        return {key: without_ids(item) for key, item in kept if not key.startswith("encrypted_")}
    return [without_ids(item) for item in value] if isinstance(value, list) else value


def label_data(kind: str, data: str) -> str:
    """Stands for base64 data, a data URL or a link. A link may be signed, so it is not shown."""
    if data.startswith("data:"):
        header, _, data = data.partition(",")
        kind = header[5:].partition(";")[0] or kind
    # Google's client sends the URL-safe alphabet.
    short = hashlib.sha256(data.encode().replace(b"-", b"+").replace(b"_", b"/")).hexdigest()[:8]
    return f"[{kind}, {'link' if '://' in data[:20] else f'{len(data) * 3 // 4000 + 1} kB'}, {short}]"


def label_other(part: Json) -> str:
    """A part of a kind that is not known here. It must still show when it changes."""
    text = as_text(without_ids(part))
    return text if len(text) <= 2000 else f"{text[:200]}... {label_data('more', text)}"


def label_vectors(vectors: list[Json]) -> str:
    first = vectors[0]
    if not isinstance(first, str | list):
        raise ValueError("an embedding is neither a list nor base64")
    size = len(base64.b64decode(first)) // 4 if isinstance(first, str) else len(first)
    return f"[{len(vectors):,} embedding{'s' * (len(vectors) != 1)} of {size:,} dimensions]"


def mark_filtered(text: str) -> str:
    return f"{text}\n{FILTERED}".lstrip()


def split_thought(text: str, reasoning: str | None = None) -> tuple[str, str | None]:
    """The answer and the reasoning, from a server with no parser for reasoning."""
    if "think>" in text and (thought := _THOUGHT.match(text)):
        return text[thought.end() :].lstrip(), (thought[1] or thought[2] or "").strip() or reasoning
    return text, reasoning
