"""Which text, among the events of a stream, is the answer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from casewatch.core.redaction import excerpt
from casewatch.core.values import Json, as_text
from casewatch.formats.json_paths import compile_path
from casewatch.systems import CallError
from casewatch.systems.events import Event
from casewatch.systems.protocols.model import MALFORMED

Piece: TypeAlias = tuple[str, float | None]  # text, and when it had arrived

_KEYS = ("delta", "token", "text", "content", "chunk", "answer", "response", "output", "reply", "textDelta")
_VAGUE_KEYS = ("message", "data")  # text only in an event whose kind says so
_WORD = "(token|delta|text|chunk|content|message|msg|answer|response|reply|output|data|stream|assistant|agent|partial)"
_OF_TEXT = re.compile(rf"({_WORD}s?(_{_WORD})*)?")
_END = re.compile(r"((stream|message|run|response|chat)_)?(done|end|finish(ed)?|completed?|close|stop)")
_FINAL = re.compile(r"final(_\w+)?|result|\w*replace\w*")
_ASIDE = re.compile(
    r"tool|function|reason|think|thought|source|context|citation|document|retriev|usage|meta|status|progress|step"
    r"|ping|heartbeat|keep_?alive|start|open|connect|session|debug|^log|info|title|suggest|user|human|^data_"
)
_FILLER = re.compile(r"\s*(ping|keep-?alive|heartbeat|done|end)?\s*", re.IGNORECASE)


class _Found(NamedTuple):
    event: Event
    key: str
    value: Json


def is_end(event: Event) -> bool:
    return bool(_END.fullmatch(event.kind)) or (isinstance(event.data, dict) and event.data.get("done") is True)


def refuse_broken(event: Event) -> None:
    if event.data is None and event.text.startswith('{"'):
        raise CallError(f"an event of the stream is broken or cut-off JSON: {excerpt(event.text, 300)}")


def find_pieces(events: list[Event], path: str | None) -> list[Piece]:
    """The answer, piece by piece. Empty where there is none; raises where there may be more than one."""
    found = [item for event in events for item in (_select(event, path) if path else _recognise(event))]
    wanted = [item for item in found if not _ASIDE.search(item.event.kind)] or (found if path else [])
    # Beside events that are named as text, the others are something else, unless they claim to be the whole answer.
    if any(_OF_TEXT.fullmatch(item.event.kind) for item in wanted):
        wanted = [item for item in wanted if _OF_TEXT.fullmatch(item.event.kind) or _is_final(item.event)]
    is_plain = bool(wanted) and not any(isinstance(item.event.data, dict) for item in wanted)
    if is_plain:
        _refuse_lost_text(events)
    else:
        for event in events:
            refuse_broken(event)
        wanted = [
            item for item in wanted if isinstance(item.event.data, dict) or not _FILLER.fullmatch(item.event.text)
        ]
    if is_plain and all(isinstance(item.event.data, str) for item in wanted if item.value):
        wanted = [item._replace(value=item.event.data or "") for item in wanted]  # each piece was written as JSON
    if len(wanted) > 1 and not all(isinstance(item.value, str) for item in wanted):
        raise make_unclear_error(events, path)
    wanted = _without_repeat([item._replace(value=as_text(item.value)) for item in wanted if item.value != ""])
    if not path and len({(item.event.kind, item.key) for item in wanted}) > 1:
        raise make_unclear_error(events, path)
    texts = [item.value for item in wanted]
    if _is_cumulative(wanted):
        texts = [now[len(before) :] for before, now in pairwise(["", *texts])]
    return [(text, item.event.ms) for text, item in zip(texts, wanted, strict=True)]


def _is_cumulative(found: list[_Found]) -> bool:
    """Whether each piece holds all the text so far. Two pieces may look so by chance."""
    if len({item.value for item in found}) < 3 or found[0].key in ("delta", "token", "textDelta"):
        return False
    return all(now.value.startswith(before.value) for before, now in pairwise(found))


def _is_final(event: Event) -> bool:
    return is_end(event) or bool(_FINAL.fullmatch(event.kind))


def _select(event: Event, path: str) -> Iterator[_Found]:
    data = event.data if isinstance(event.data, dict | list) else {"data": event.text}
    if isinstance(data, dict) and event.name and path != "@":
        data = {"event": event.name} | data
    with suppress(ValueError, TypeError):  # a function of the path met a value of the wrong type
        value = compile_path(path).search(data) if event.text and not event.stray else None
        if value is not None and value is not False:  # false is from a condition, as in `type == 'a' && text`
            yield _Found(event, path, value)


def _recognise(event: Event) -> Iterator[_Found]:
    if not (isinstance(event.data, dict) and event.data):
        if not (is_end(event) or event.stray):
            yield _Found(event, "", event.text)
        return
    if event.data.get("role") in ("user", "tool", "system"):
        return
    found: dict[str, str] = {}
    for key in (*_KEYS, *(_VAGUE_KEYS if _OF_TEXT.fullmatch(event.kind) and not is_end(event) else ())):
        match event.data.get(key):
            case {"special": True}:  # a token such as </s>
                pass
            case str(text) | {"text": str(text)} | {"content": str(text)} | {"delta": str(text)}:
                found.setdefault(text, key)
    for text, key in found.items():
        if key == "delta" or not isinstance(event.data.get("delta"), str):  # beside it may stand the text so far
            yield _Found(event, key, text)


def _refuse_lost_text(events: list[Event]) -> None:
    if stray := next((event for event in events if event.stray), None):
        fix = 'each line of an event needs its own "data:"'
        raise CallError(f"the stream has text outside any event, {excerpt(stray.text)}; {fix}")
    if any(isinstance(event.data, dict) and event.data for event in events if _OF_TEXT.fullmatch(event.kind)):
        for event in events:
            refuse_broken(event)
        if may_hold_text(events):
            raise make_unclear_error(events, None)


def may_hold_text(events: list[Event]) -> bool:
    """Whether an event that may be part of the answer has a string under a key that is not known."""
    known = re.compile(r"type|event|role|model|status|context|reasoning|(\w+_)?id|\w+Id|session|time\w*")
    return any(
        isinstance(value, str) and value.strip() and not known.fullmatch(key)
        for event in events
        if isinstance(event.data, dict) and not (_ASIDE.search(event.kind) or is_end(event))
        for key, value in event.data.items()
    )


def _without_repeat(found: list[_Found]) -> list[_Found]:
    """Many servers end with the whole answer once more."""
    if len(found) < 2:
        return found
    *earlier, last = found
    stands_apart = _is_final(last.event) or (last.event.kind, last.key) != (earlier[-1].event.kind, earlier[-1].key)
    repeats = stands_apart and last.value.strip() == "".join(item.value for item in earlier).strip()
    return earlier if repeats else found


def make_unclear_error(events: list[Event], path: str | None) -> CallError:
    shapes = {(e.kind, *(e.data if isinstance(e.data, dict) else ())): e for e in events if e.text}
    shown = " ".join(
        f"{event.name}: {excerpt(event.data or event.text)}".removeprefix(": ") for event in list(shapes.values())[:4]
    )
    if not shown:
        return CallError("the stream holds no answer")
    if path:
        return CallError(f'the events of the stream have no text at "{path}" (`output`): {shown}')
    fix = "name it with `output:` under `system` in _suite.yaml"
    return CallError(f"cannot tell which text in the stream's events is the answer; {fix}: {shown}")


def read_model_text(chunk: Json) -> str:
    """The piece of the answer in a model's own chunk."""
    match chunk:
        case {"choices": [{"delta": {"content": str(text)} | {"refusal": str(text)}}, *_]}:
            return text
        case {"choices": [{"delta": {"content": list(parts)}}, *_]} | {
            "candidates": [{"content": {"parts": list(parts)}}, *_]
        }:
            with suppress(*MALFORMED):
                return "".join(part.get("text", "") for part in parts if not part.get("thought"))
        case {"type": "response.output_text.delta" | "response.refusal.delta", "delta": str(text)}:
            return text
        case {"type": "content_block_delta", "delta": {"text": str(text)}}:
            return text
        case {"done": _, "message": {"content": str(text)}} | {"done": _, "response": str(text)}:
            return text
    return ""


def time_first_token(pieces: list[Piece], answer: str) -> float | None:
    """When the answer began. White space does not count, nor does reasoning that came before it in the same field."""
    if not (answer := answer.strip()):
        return None
    whole = "".join(text for text, _ in pieces)
    start = max(whole.rfind(answer), len(whole) - len(whole.lstrip()))
    for text, ms in pieces:
        if (start := start - len(text)) < 0:
            return ms
    return None
