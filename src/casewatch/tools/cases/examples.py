"""Proof that a case's expectations bite: its good examples pass, and its bad ones fail."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from casewatch.calls.cache import Cache
from casewatch.calls.caller import Session
from casewatch.calls.callers import Callers
from casewatch.core.model import Case, Reply, Suite
from casewatch.core.project import Project
from casewatch.core.redaction import excerpt
from casewatch.core.results import Outcome
from casewatch.core.values import as_text
from casewatch.runner.case import each, judge

Kind = Literal["good", "bad"]
# An example is an output and no call, so it can neither meet nor break these.
_ABOUT_THE_CALL = ("max_latency_ms", "max_cost", "tool_called", "tool_sequence")


class Example(Struct, frozen=True):
    suite: str
    id: str
    file: str
    line: int
    kind: Kind
    output: str
    status: Outcome
    holds: bool
    reason: str

    @property
    def fault(self) -> str:
        if self.status == "error":
            return f"the {self.kind} example {excerpt(self.output, 80)} could not be judged: {self.reason}"
        if self.kind == "good":
            return f"the good example {excerpt(self.output, 80)} fails: {self.reason}"
        return f"the bad example {excerpt(self.output, 80)} passes; add a check that it fails"


def judge_examples(project: Project, suite: Suite, cases: Sequence[Case]) -> list[Example]:
    """Never calls the system. Rubrics are graded through the cache."""
    return asyncio.run(_judged(project, suite, cases)) if any(case.good or case.bad for case in cases) else []


async def _judged(project: Project, suite: Suite, cases: Sequence[Case]) -> list[Example]:
    wanted: list[tuple[Case, Kind, str]] = []
    for case in cases:
        case = replace(case, checks=tuple(check for check in case.checks if check.kind not in _ABOUT_THE_CALL))
        wanted += [(case, "good", as_text(output)) for output in case.good]
        wanted += [(case, "bad", as_text(output)) for output in case.bad]
    found: dict[int, Example] = {}

    async def work(number: int) -> None:
        case, kind, output = wanted[number]
        trial = await judge(case, Reply(output), callers)
        failed = (f"{check.name}: {check.reason}" for check in trial.checks if not (check.passed or check.skipped))
        holds, reason = trial.status == ("pass" if kind == "good" else "fail"), trial.error or "; ".join(failed)
        found[number] = Example(suite.name, case.id, case.file, case.line, kind, output, trial.status, holds, reason)

    with closing(Cache(project.cache)) as cache:
        callers = Callers(suite, Session(project, cache))
        try:
            await each(range(len(wanted)), work, suite.settings.concurrency)
        finally:
            await callers.close()
    return [found[number] for number in range(len(wanted))]


def exit_code(examples: Sequence[Example]) -> int:
    """As for a run: 1 where one is certainly wrong, else 3 where one could not be judged."""
    broken = [example for example in examples if not example.holds]
    return 1 if any(example.status != "error" for example in broken) else 3 if broken else 0
