"""What makes two model requests the same, and the text of earlier ones, kept to show what has changed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING

import msgspec

from casewatch.calls.cache import Cache
from casewatch.calls.gateway.changing_text import find_changing_text
from casewatch.calls.gateway.trace import Trace
from casewatch.calls.reuse import make_key
from casewatch.core.model import Step
from casewatch.core.redaction import excerpt, is_credential
from casewatch.core.values import Json, digest, encode, encode_sorted, map_leaves
from casewatch.systems import web
from casewatch.systems.protocols.model import Prompt

if TYPE_CHECKING:
    from casewatch.calls.gateway.server import Exchange

# Most headers name the SDK, the attempt or a trace. These can choose what answers.
_STEERING = re.compile(r"(?i)anthropic-version|beta|model|deployment|provider|config|route|guardrail|prompt")
# No part of a step, but part of the key, since a server may route or remember by them.
_LABELS = ("user", "safety_identifier", "metadata", "requestMetadata", "labels", "session_id")
_MOST_LOOKS = 20  # misses that are searched for text that changes in every run


def _mask(value: Json, ignore: Sequence[re.Pattern[str]]) -> Json:
    def mask_text(leaf: Json) -> Json:
        for pattern in ignore if isinstance(leaf, str) else ():
            leaf = pattern.sub("\0", leaf)
        return leaf

    return map_leaves(value, mask_text) if ignore else value


def make_request_key(exchange: "Exchange", body: Json, prompt: Prompt, ignore: Sequence[re.Pattern[str]]) -> str:
    """Of the whole request, less its credentials. The order of keys counts only in tools and schemas."""
    url = exchange.url
    query = [pair for pair in url.query.items() if not is_credential(pair[0])]
    headers = ((name.lower(), value) for name, value in exchange.headers.items() if _STEERING.search(name))
    body = {name: value for name, value in body.items() if name != "prompt_cache_key"}  # some SDKs make one up
    return make_key(
        [url.scheme, url.host, url.port, url.raw_path, query],
        sorted(pair for pair in headers if not is_credential(pair[0])),
        msgspec.Raw(encode_sorted(_mask(body, ignore))),
        sorted(_mask(prompt.settings, ignore).items()),
    )


def describe_request(prompt: Prompt, server: str, ignore: Sequence[re.Pattern[str]]) -> Step:
    """A step that is not answered yet. Its hash is the same on every machine, and for any ids of tool calls."""
    request = {"messages": prompt.messages, **prompt.settings}
    results = list(takewhile(lambda message: message["role"] == "tool", reversed(prompt.messages)))
    place, masked = None if web.is_loopback(server) else server, _mask(request, ignore)
    instructions = [message for message in masked["messages"] if message["role"] == "system"]
    return Step(
        model=prompt.model,
        server=server,
        request=request,
        response="",
        cached=False,
        tool_results=tuple({"name": one.get("name"), "result": one["content"]} for one in reversed(results)),
        request_hash=digest(place, prompt.model, masked),
        instructions_hash=digest(place, prompt.model, masked | {"messages": instructions}),
    )


def find_request(cache: Cache, wanted_hash: str) -> Step | None:
    """By its `request_hash` or `instructions_hash`."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(cache.get(f"request {wanted_hash}") or b"", type=Step)
    return None


class RequestLog:
    """The requests that missed the cache, and for each place in a case the last that did."""

    def __init__(self, cache: Cache, label: str, ignore: Sequence[re.Pattern[str]]) -> None:
        self._cache, self._label, self._ignore = cache, label, ignore
        self._instructions: set[str] = set()
        self._looks = 0
        self.advice: str | None = None

    def _place(self, trace: Trace) -> str:
        return f"last request {make_key(self._label, trace.case, len(trace.calls))}"

    def _last(self, trace: Trace) -> Step | None:
        found = self._cache.get(self._place(trace))
        return find_request(self._cache, found.decode(errors="replace")) if found else None

    def note_miss(self, trace: Trace, step: Step, body: Json) -> None:
        self._cache.put(f"request {step.request_hash}", data := encode(step), cheap=True)
        if step.instructions_hash not in self._instructions:
            self._instructions.add(step.instructions_hash)
            self._cache.put(f"request {step.instructions_hash}", data, cheap=True)
        if trace.trial:
            return
        labels = {name: body[name] for name in _LABELS if body.get(name)}
        if not self.advice and self._looks < _MOST_LOOKS and (last := self._last(trace)):
            self._looks += 1
            self.advice = _advise(last, step)
            if labels and last.request_hash == step.request_hash:
                self.advice = self._advise_on_labels(trace, labels)
        if labels:
            self._cache.put(f"{self._place(trace)} labels", encode(labels), cheap=True)
        self._cache.put(self._place(trace), step.request_hash.encode(), cheap=True)

    def _advise_on_labels(self, trace: Trace, labels: Json) -> str | None:
        with suppress(msgspec.DecodeError):
            last = msgspec.json.decode(self._cache.get(f"{self._place(trace)} labels") or b"")
            return _suggest_ignore(_mask(last, self._ignore), _mask(labels, self._ignore))
        return None

    def explain_miss(self, trace: Trace, step: Step) -> str:
        last, name = self._last(trace), f"step {len(trace.calls)}"
        if not last or last.request_hash == step.request_hash:
            return f"{name} is a new request"
        self.advice = self.advice or _advise(last, step)
        return f"{name} asks {step.model}, not {last.model}" if last.model != step.model else f"{name}'s prompt changed"


def _advise(last: Step, step: Step) -> str | None:
    return None if last.request_hash == step.request_hash else _suggest_ignore(last.request, step.request)


def _suggest_ignore(old: Json, new: Json) -> str | None:
    if not (found := find_changing_text(old, new)):
        return None
    was, now, patterns = found
    line = ", ".join("'" + pattern.replace("'", "''") + "'" for pattern in patterns)
    return (
        f"a request missed the cache only because {excerpt(was)} became {excerpt(now)}. If that changes in every run "
        f"and does not decide the answer, add under `system`:  ignore: [{line}]"
    )
