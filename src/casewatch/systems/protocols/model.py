"""What every protocol provides."""

import re
from collections.abc import Callable
from functools import wraps
from typing import NamedTuple
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from casewatch.core.model import Reply
from casewatch.core.values import Json
from casewatch.systems import CallError

# The readers index into JSON as if it had the right shape. These are what they raise where it has not.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, msgspec.MsgspecError)


class Prompt(Struct, frozen=True):
    """A request, the same in every protocol. It holds no id, so two runs of one conversation are equal."""

    model: str
    messages: list[dict[str, Json]]  # role and content; an assistant's may have tool_calls, and a tool's a name
    settings: dict[str, Json]  # the rest of what steers the model
    refers_back: bool = False  # to something that the provider keeps, and may have forgotten


class Protocol(NamedTuple):
    name: str
    read_request: Callable[[str, Json], Prompt]  # of a path and a body; raises for another protocol's
    read_reply: Callable[[bytes], Reply]  # of the whole body of a 200, plain or streamed
    swap_model: Callable[[str, Json, str], tuple[str, Json]]
    deterministic: bool = False


def reply_reader(read: Callable[[bytes], Reply]) -> Callable[[bytes], Reply]:
    """Lets only two errors out: a busy CallError where the provider failed, and ValueError for what is unreadable."""

    @wraps(read)
    def checked(body: bytes) -> Reply:
        try:
            return read(body)
        except CallError as error:
            if error.fault == "busy":
                raise
            raise ValueError(str(error)) from None
        except MALFORMED as error:
            raise ValueError(f"the reply does not have the shape of this API: {error!r}") from error

    return checked


class Route:
    """The paths of one API. The pattern's group, where it has one that matches, is the model."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(rf"(?:{pattern})/?(?:\?|$)")

    def _match(self, path: str) -> re.Match[str]:
        if match := self._pattern.search(path.partition("?")[0]):
            return match
        raise ValueError("the path belongs to another API")

    def read_model(self, path: str, body: Json) -> str:
        match = self._match(path)
        model: str = unquote(match[match.lastindex]) if match.lastindex else body["model"]
        return model

    def swap_model(self, path: str, body: Json, model: str) -> tuple[str, Json]:
        match = self._match(path)
        if match.lastindex:
            start, end = match.span(match.lastindex)
            path = path[:start] + quote(model, safe="@") + path[end:]
        return path, body | {"model": model} if "model" in body else body
