"""The nouns of a run. Encoded as they stand, they are `results.json`."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct

from casewatch.core.errors import Problem, UsageError
from casewatch.core.model import ToolCall
from casewatch.core.redaction import redact
from casewatch.core.values import Json

SCHEMA = 1
# The metrics of every suite, beside those of its tags and checks. No check may take one of these names.
SUITE_METRICS = ("score", "total", "passed", "failed", "errors", "cost", "latency_p50", "latency_p95")

Status: TypeAlias = Literal["PASS", "REQUIRES_APPROVAL", "ERROR", "BLOCK"]
Outcome: TypeAlias = Literal["pass", "fail", "error"]
Cause: TypeAlias = Literal["system", "grader", "flaky", "own_change", "unknown"]
Scope: TypeAlias = Literal["full", "filtered", "shard", "stopped"]

_MILDEST_FIRST: tuple[Status, ...] = ("PASS", "REQUIRES_APPROVAL", "ERROR", "BLOCK")
EXIT_CODES: dict[Status, int] = {"PASS": 0, "BLOCK": 1, "REQUIRES_APPROVAL": 2, "ERROR": 3}


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=_MILDEST_FIRST.index, default="PASS")


class CheckResult(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str  # "rubric" for each criterion
    passed: bool
    score: float
    reason: str
    expected: Json = None  # the check's value, or the criterion
    skipped: bool = False  # not judged: the call failed, or a cheaper check already had


class Grading(Struct, frozen=True, gc=False):
    """The exchange with the grader, word for word."""

    prompt: str
    reply: str
    model: str | None = None


class Before(Struct, frozen=True, gc=False):
    """The baseline's side of a case whose verdict or output has changed."""

    status: Outcome
    output: str | None


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One case, judged. With several trials, the output and reasons are those of the worst."""

    id: str
    file: str
    status: Outcome
    score: float
    draft: bool
    flaky: bool
    tags: tuple[str, ...]
    input: Json
    expected: Json  # the exact or expected value; without one, the checks in words, a line each
    output: str | None
    error: str | None
    trials: int
    checks: tuple[CheckResult, ...]
    line: int = 1
    hash: str = ""
    critical: bool = False
    unjudged: float = 0.0  # the share of trials that ended in an error
    ran: bool = True  # False where the run had stopped, or its system was given up
    source: str | None = None
    notes: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    context: Json = None
    reasoning: str | None = None
    grading: Grading | None = None
    model: str | None = None
    latency_ms: float | None = None
    tokens: int | None = None
    cost: float | None = None
    cached_at: float | None = None  # when the cached reply was first received, in seconds since 1970
    change: Literal["newly_failing", "fixed", "new", "edited"] | None = None
    before: Before | None = None
    drift: Cause | None = None


class Reason(Struct, frozen=True, omit_defaults=True):
    """Why a run is not green. One whose status is PASS was approved, or only warns."""

    code: str
    suite: str | None
    message: str
    status: Status
    file: str | None = None
    line: int | None = None


class TagScore(Struct, frozen=True):
    score: float
    total: int
    passed: int
    interval: tuple[float, float]
    minimum: float | None = None
    previous: float | None = None  # in the baseline


class Drift(Struct, frozen=True):
    """The cases whose verdict changed, by what moved."""

    system: tuple[str, ...] = ()
    grader: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    own_change: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()


class Comparison(Struct, frozen=True, kw_only=True):
    baseline: str  # in words: a file, a file at a commit, or an earlier run
    binding: bool  # False for an earlier run, which serves for display and never for a rule
    score: float  # the baseline's
    newly_failing: tuple[str, ...]
    fixed: tuple[str, ...]
    new: tuple[str, ...]
    removed: tuple[str, ...]
    edited: tuple[str, ...]
    p_value: float
    drift: Drift = Drift()
    changed: tuple[Literal["system", "grader"], ...] = ()  # whose fingerprint differs from the baseline's
    served: dict[str, tuple[str, str]] = {}  # "system" or "grader": the served model's name, before and now


class Usage(Struct, frozen=True, kw_only=True):
    """A suite's system or grader: what it is, and what this run asked of it."""

    name: str  # such as "openai gpt-6-luna"
    fingerprint: str | None  # None where nothing here says what it runs
    model: str | None = None  # as served
    recorded: str | None = None  # for replayed verdicts: by which model, and when
    calls: int = 0
    cached: int = 0
    input_tokens: int = 0  # of the calls made
    output_tokens: int = 0
    cost: float | None = 0.0  # estimated US dollars spent; None is unknown
    saved: float | None = 0.0  # by the cache
    oldest: float | None = None  # the oldest cached reply used, in seconds since 1970


class Point(Struct, frozen=True):
    """An earlier complete run of a suite."""

    run: str
    started: str
    score: float
    threshold: float
    status: Status
    fresh: bool


class SuiteResult(Struct, frozen=True, kw_only=True):
    """Counts, scores and metrics are over gated cases; `cases` also holds the drafts."""

    name: str
    status: Status
    score: float
    total: int
    passed: int
    failed: int
    errors: int
    interval: tuple[float, float]
    threshold: float
    tags: dict[str, TagScore]
    metrics: dict[str, float]
    minimums: dict[str, float] = {}  # `gate.metrics`
    comparison: Comparison | None = None
    system: Usage
    grader: Usage | None = None
    digest: str = ""  # of the files that were run
    calibration: str | None = None  # in words: whether this grader and prompt were checked against people
    last_fresh: str | None = None  # when the last complete fresh run started
    trend: tuple[Point, ...] = ()  # oldest first, without this run
    cases: tuple[Result, ...] = ()


class Calls(Struct, frozen=True):
    system: int = 0
    grader: int = 0
    cached: int = 0


class Run(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    status: Status
    partial: bool = False
    reasons: tuple[Reason, ...] = ()
    calls: Calls = Calls()
    id: str = ""
    started: str = ""  # ISO 8601, UTC
    seconds: float = 0.0
    scope: Scope = "full"
    fresh: bool = False
    shard: tuple[int, int] | None = None
    base: str | None = None
    signal: int | None = None  # the one that interrupted the run
    overrides: tuple[str, ...] = ()  # the flags that changed settings, as typed
    commit: str | None = None
    notes: tuple[str, ...] = ()
    suites: tuple[SuiteResult, ...] = ()

    @property
    def exit_code(self) -> int:
        return 128 + self.signal if self.signal else EXIT_CODES[self.status]


def failed_run(error: BaseException) -> Run:
    """What stands for a run that never reached a verdict."""
    code, problems = "crash", [Problem(f"casewatch itself failed, which is a bug: {error!r}")]
    if isinstance(error, UsageError):
        code, problems = "usage", error.problems
    elif isinstance(error, OSError):
        code, problems = "io", [Problem(error.strerror or str(error), error.filename and str(error.filename))]
    elif isinstance(error, KeyboardInterrupt):
        code, problems = "interrupted", [Problem("the run was interrupted")]
    reasons = (Reason(code, None, redact(str(problem)), "ERROR", problem.file, problem.line) for problem in problems)
    return Run(status="ERROR", partial=True, reasons=tuple(reasons))
