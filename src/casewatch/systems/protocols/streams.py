"""The framings of a streamed reply. Each function takes a whole body, and raises if it was cut or holds an error."""

import re
import struct
import zlib
from collections.abc import Iterator

import msgspec

from casewatch.core.redaction import excerpt
from casewatch.core.values import Json
from casewatch.formats.json_text import mend_body
from casewatch.systems import CallError

DONE = {"type": "[DONE]"}  # stands for the last event of Chat Completions, which is not JSON
_SSE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry)?:")
_PRELUDE = struct.Struct(">III")  # the length of a frame, that of its headers, and a checksum
_HEADER_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by type; bytes and text give their own


def unfinished() -> CallError:
    return CallError("the stream ended before the reply was finished", "busy")


def failed(detail: Json) -> CallError:
    return CallError(f"the reply holds an error: {excerpt(detail, 400)}", "busy")


def read_object(text: bytes) -> dict[str, Json]:
    return refuse_error(msgspec.json.decode(mend_body(text)))


def refuse_error(data: dict[str, Json]) -> dict[str, Json]:
    if data.get("error") or "error" in (data.get("type"), data.get("object")):
        raise failed(data.get("error") or data)
    return data


def is_sse(body: bytes) -> bool:
    return bool(_SSE.match(body))


def read_sse(body: bytes) -> Iterator[dict[str, Json]]:
    """The data of each server-sent event."""
    *blocks, tail = body.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n\n")
    for block in blocks:
        yield from _read_event(block)
    if tail.strip() and not tail.lstrip().startswith(b":"):  # some servers leave out the last empty line
        try:
            (event,) = _read_event(tail)
        except (ValueError, msgspec.DecodeError):
            raise unfinished() from None
        yield event


def _read_event(block: bytes) -> list[dict[str, Json]]:
    fields = [(name, value.strip()) for name, _, value in (line.partition(b":") for line in block.split(b"\n"))]
    data = b"\n".join(value for name, value in fields if name in (b"data", b"error"))
    if (b"event", b"error") in fields or any(name == b"error" for name, _ in fields):  # the second is llama.cpp's
        raise failed(data.decode(errors="replace"))
    if block.lstrip().startswith(b"{"):  # Gemini reports a failure in mid-stream as bare JSON
        return [read_object(block)]
    return [DONE if data == b"[DONE]" else read_object(data)] if data else []


def read_lines(body: bytes) -> list[dict[str, Json]]:
    """One object, or one on each line."""
    try:
        return [refuse_error(item) for item in msgspec.json.Decoder().decode_lines(mend_body(body))]
    except msgspec.DecodeError as error:
        if "truncated" in str(error):
            raise unfinished() from None
        raise


def is_frames(body: bytes) -> bool:
    return body.startswith((b"\0", b"\1"))  # the top byte of a length


def read_frames(body: bytes) -> Iterator[tuple[str, dict[str, Json]]]:
    """The type and payload of each event in AWS's binary event stream."""
    start = 0
    while start < len(body):
        if len(body) - start < _PRELUDE.size:
            raise unfinished()
        size, header_size, _ = _PRELUDE.unpack_from(body, start)
        frame = body[start : start + size]
        if len(frame) < size:
            raise unfinished()
        if size < header_size + 16 or zlib.crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
            raise ValueError("a frame of the stream is damaged")
        headers, payload = dict(_read_headers(frame[12 : 12 + header_size])), frame[12 + header_size : -4]
        if headers.get(":message-type", "event") != "event":
            kind = headers.get(":exception-type") or headers.get(":error-code")
            raise failed(f"{kind}: {payload.decode(errors='replace') or headers.get(':error-message')}")
        yield headers[":event-type"], read_object(payload)
        start += size


def _read_headers(data: bytes) -> Iterator[tuple[str, str]]:
    while data:
        name, kind, data = data[1 : 1 + data[0]], data[1 + data[0]], data[2 + data[0] :]
        end = _HEADER_SIZES.get(kind, 2 + int.from_bytes(data[:2]))
        if kind == 7:
            yield name.decode(), data[2:end].decode()
        data = data[end:]
