"""A server's streamed reply, cut into events: SSE, lines of JSON, or the older data stream of Vercel's AI SDK."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from casewatch.core.values import Json
from casewatch.formats.json_text import decode_reply, mend_escapes, parse_json
from casewatch.systems import web
from casewatch.systems.protocols import streams

_LINE = re.compile(rb"([^\r\n]*)(\r\n|\r|\n|\Z)")
_LOOKS_LIKE_SSE = re.compile(rb"\s*(?:(?:id|retry|event)?:.*+\s++)*+data:.*+(?:\n(?:data|id|event):.*+)*+\n\r?\n")
_LINES_TYPE = re.compile(r"nd-?json|jsonl|json-?(seq|stream)|stream\+json")
_END = re.compile(r"\s*(\[(DONE|END|EOS|EOF)\]|<(END|EOS)>)\s*")
_LOOKS_LIKE_VERCEL = re.compile(rb'f:\{"messageId"|0:".*"\r?\n[0-9a-k]:')
_VERCEL_PART = re.compile(rb'[0-9a-k]:["{\[]')
_VERCEL_NAMES = {"0": "text", "3": "error", "9": "tool_call", "d": "finish", "g": "reasoning", "h": "source"}


class Event(NamedTuple):
    kind: str  # its name, or else its `type`; in lower case, with underscores
    name: str  # as SSE gives it
    text: str
    data: Json  # the text as a JSON object, list or string; else None
    ms: float | None  # when it had arrived
    stray: bool = False  # a line that belongs to no field of SSE


def read_events(response: web.Response) -> list[Event] | None:
    """None for a reply that is no stream."""
    content_type = response.headers.get("content-type", "").lower()
    body = response.body.removeprefix(b"\xef\xbb\xbf")
    if ("x-vercel-ai-data-stream" in response.headers and not streams.is_sse(body)) or _LOOKS_LIKE_VERCEL.match(body):
        return list(_read_vercel(response))
    if _LINES_TYPE.search(content_type) and not streams.is_sse(body):
        return list(_read_json_lines(response))
    if "event-stream" in content_type:
        return list(read_sse(response))
    if _LOOKS_LIKE_SSE.match(body[:4096]) or (_LINES_TYPE.search(content_type) and body):
        return list(read_sse(response))
    first, _, rest = body.strip().partition(b"\n")
    if rest.lstrip().startswith(b"{") and isinstance(_parse(decode_reply(first)), dict):
        return list(_read_json_lines(response))
    return None


def _parse(text: str) -> Json:
    try:
        return parse_json(mend_escapes(text)) if text.lstrip().startswith(("{", "[", '"')) else None
    except ValueError:
        return None


def _make_event(name: str, text: str, ms: float | None) -> Event:
    data = _parse(text)
    if _END.fullmatch(data if isinstance(data, str) else text):
        return Event("done", name, "", None, ms)
    kind = "" if name in ("message", "data") else name  # these names say nothing
    if isinstance(data, dict) and not kind:
        kind = next((data[key] for key in ("type", "event") if isinstance(data.get(key), str)), "")
    return Event(re.sub(r"(?<=[a-z])(?=[A-Z])|[-. :]", "_", kind).lower(), name, text, data, ms)


def _list_lines(response: web.Response) -> Iterator[tuple[str, float | None]]:
    """Each line, and when it had arrived."""
    for line in _LINE.finditer(response.body):
        if line[0]:
            yield decode_reply(line[1]), response.find_arrival(line.end(1))


def read_sse(response: web.Response) -> Iterator[Event]:
    name, ms = "", None
    lines: list[str] = []
    for line, arrived in _list_lines(response):
        field, _, value = line.partition(":")
        if not line:
            if lines or name:
                yield _make_event(name, "\n".join(lines), ms)
            name, lines = "", []
        elif field == "data":
            lines.append(value.removeprefix(" "))  # any further space is the text's own
            ms = arrived
        elif field == "event":
            name = value.strip()
        elif field == "error":  # llama.cpp's
            raise streams.failed(value.strip())
        elif not lines and isinstance(_parse(line), dict):  # some servers send lines of JSON under this content type
            yield _make_event("", line, arrived)
        elif field not in ("", "id", "retry"):
            yield Event("", "", line, None, arrived, stray=True)
    if lines or name:  # some servers leave out the last empty line, so take an event that is plainly whole
        last = _make_event(name, "\n".join(lines), ms)
        if not (isinstance(last.data, dict) or last.kind in ("done", "end", "error")):
            raise streams.unfinished()
        yield last


def _read_json_lines(response: web.Response) -> Iterator[Event]:
    for line, ms in _list_lines(response):
        if line := line.strip():
            event = _make_event("", line, ms)
            if event.data is None and event.kind != "done":
                raise streams.unfinished() if line.startswith(("{", "[", '"')) else streams.failed(line)
            yield event


def _read_vercel(response: web.Response) -> Iterator[Event]:
    finished = False
    for line, ms in _list_lines(response):
        if line and not (_VERCEL_PART.match(line[:3].encode()) and _parse(line[2:]) is not None):
            raise streams.unfinished()
        if line:
            finished = finished or line[0] == "d"
            yield _make_event(_VERCEL_NAMES.get(line[0], "metadata"), line[2:], ms)
    if not finished:
        raise streams.unfinished()
