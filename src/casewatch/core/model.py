"""The nouns of a suite: what is loaded from files, and what passes to and from a system.

`results.py` has the nouns of a run.
"""

from typing import Literal

from msgspec import Struct

from casewatch.core.settings import SuiteFile
from casewatch.core.values import Json, normal


def tag_name(text: str) -> str:
    return normal(text).lower()


class Check(Struct, frozen=True):
    """One thing that code can tell about an output."""

    kind: str  # the function in `checks`
    name: str  # in reports, and as a metric
    value: Json
    options: dict[str, Json] = {}
    negated: bool = False
    at: str | None = None
    extract: str | None = None
    min: float | None = None


class Case(Struct, frozen=True, kw_only=True):
    id: str
    file: str  # from the project root
    line: int = 1
    input: Json
    tags: tuple[str, ...] = ()
    draft: bool = False
    checks: tuple[Check, ...] = ()  # the suite's and its own; `exact` is one of them
    rubric: tuple[str, ...] = ()
    grader_prompt: str = "rubric"
    expected: Json = None
    good: tuple[Json, ...] = ()
    bad: tuple[Json, ...] = ()
    tool_results: dict[str, Json] = {}
    repeat: int = 1
    source: str | None = None
    notes: str | None = None
    hash: str = ""  # of what decides the verdict; tags and notes are not part of it


class Gate(Struct, frozen=True, kw_only=True):
    threshold: float | None = None  # absent means that every case must pass
    critical_tags: tuple[str, ...] = ("critical",)
    tags: dict[str, float] = {}
    metrics: dict[str, float] = {}
    max_errors: int = 0
    max_newly_failing: int | None = None
    flaky: Literal["fail", "majority"] = "fail"
    contract: str | None = None

    @property
    def minimum(self) -> float:
        return 1.0 if self.threshold is None else self.threshold

    def is_critical(self, tags: tuple[str, ...]) -> bool:
        return any(tag in tags for tag in self.critical_tags)


class Suite(Struct, frozen=True, kw_only=True):
    name: str
    settings: SuiteFile
    gate: Gate
    cases: tuple[Case, ...]
    prompts: dict[str, str] = {}  # the grader templates in use, by name
    contract: str | None = None  # the text of `gate.contract`
    strays: tuple[str, ...] = ()  # files in the folder that are neither cases nor used by any

    @property
    def folder(self) -> str:
        return f"evals/{self.name}"


class Request(Struct, frozen=True):
    """All that a system is told. It never holds an expectation."""

    id: str
    input: Json
    trial: int = 0
    schema: Json = None  # the JSON Schema of the wanted reply, for systems that can enforce one


class ToolCall(Struct, frozen=True, omit_defaults=True):
    name: str
    args: Json = None
    id: str | None = None
    extra_content: Json = None  # Gemini's thought signature, which it wants back


class Reply(Struct, frozen=True, omit_defaults=True):
    output: str
    tool_calls: tuple[ToolCall, ...] = ()
    context: Json = None  # what the system retrieved
    reasoning: str | None = None
    model: str | None = None  # as the server names it
    input_tokens: int | None = None
    cached_tokens: int = 0
    output_tokens: int | None = None
    cost: float | None = None  # US dollars; None is unknown
    latency_ms: float | None = None
    at: float = 0.0  # when it arrived, in seconds since 1970
    cached: bool = False
    log: str | None = None  # the last of what the application printed
