"""What a check is, and what it is given."""

import math
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

from casewatch.core.model import Case, Reply
from casewatch.core.redaction import excerpt
from casewatch.core.values import Json, as_text
from casewatch.formats.json_paths import output_json

ABOVE_ZERO = math.ulp(0)


class Score(NamedTuple):
    value: float  # from 0 to 1; a bool will do
    reason: str  # what was found, so that it also explains the check's `not_` form
    passed: bool | None = None  # only where the check itself decides, rather than its `min`


class Unreadable(Exception):
    """The output lacks the shape that the check needs. That fails the check, and its `not_` form too."""


class Answer:
    """What a check looks at: the output, or the part of it that `at` and `extract` chose."""

    __slots__ = ("case", "chosen", "reply", "value")

    def __init__(self, case: Case, reply: Reply, value: Json, chosen: bool = False) -> None:
        """`chosen` marks a value picked out of JSON, whose type counts."""
        self.case, self.reply, self.value, self.chosen = case, reply, value, chosen

    @property
    def text(self) -> str:
        if self.value is None:  # as the word "null", it would have a length and match patterns
            raise Unreadable("is null")
        return as_text(self.value)

    @property
    def is_blank(self) -> bool:
        """Whether there is nothing to see."""
        return self.value is None or not any(letter.isprintable() and letter != " " for letter in self.text)

    @property
    def data(self) -> Json:
        return self.value if self.chosen else self.parsed()

    def parsed(self) -> Json:
        try:
            return output_json(self.text)
        except ValueError as error:
            raise Unreadable(f"not JSON ({getattr(error, 'msg', error)}): {excerpt(self.text)}") from None


Function: TypeAlias = Callable[..., Score | Awaitable[Score]]
Reader: TypeAlias = Callable[[Any], Json]  # raises ValueError with the fault and the fix
F = TypeVar("F", bound=Function)


class Kind(NamedTuple):
    function: Function
    read: Reader | None
    min: float
    negation: str | None
    calls_out: bool

    @property
    def options(self) -> dict[str, Any]:
        """The function's keyword-only parameters, with their types."""
        return {name: self.function.__annotations__[name] for name in self.function.__kwdefaults__ or ()}


KINDS: dict[str, Kind] = {}


def check(read: Reader | None, min: float = 1.0, negation: str | None = None, name: str = "") -> Callable[[F], F]:
    """Register `function(answer, value, *, options) -> Score` under its own name.

    `read` validates the value in the case file, or is None where the check takes none. `negation` names the check
    that `not_` negates in place of this one. A function with a `callers` parameter is async, and is handed the
    suite's callers.
    """

    def register(function: F) -> F:
        calls_out = "callers" in function.__annotations__
        KINDS[name or function.__name__] = Kind(function, read, min, negation, calls_out)
        return function

    return register
