"""Checking that a case's good examples pass, and its bad ones fail."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from casewatch.calls.callers import Callers, run_with_callers
from casewatch.calls.context import CallContext
from casewatch.checks import has_trait
from casewatch.core.model import Case, Reply, Suite
from casewatch.core.project import Project
from casewatch.core.redaction import excerpt
from casewatch.core.results import Outcome
from casewatch.core.values import as_text
from casewatch.runner.case import each
from casewatch.runner.judging import judge_reply

Kind = Literal["good", "bad"]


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
    wanted: list[tuple[Case, Kind, str]] = []
    for case in (part for whole in cases for part in whole.turns or [whole]):
        # An example is an output and no call, so it can neither meet nor break a check on the call.
        case = replace(
            case, checks=tuple(check for check in case.checks if not (check.of or has_trait([check], "of_call")))
        )
        wanted += [(case, "good", as_text(output)) for output in case.good]
        wanted += [(case, "bad", as_text(output)) for output in case.bad]
    found: dict[int, Example] = {}

    async def work(callers: Callers, number: int) -> None:
        case, kind, output = wanted[number]
        trial = await judge_reply(case, Reply(output), callers)
        failed = (f"{check.name}: {check.reason}" for check in trial.checks if not (check.passed or check.skipped))
        holds, reason = trial.status == ("pass" if kind == "good" else "fail"), trial.error or "; ".join(failed)
        found[number] = Example(suite.name, case.id, case.file, case.line, kind, output, trial.status, holds, reason)

    if numbers := range(len(wanted)):
        at_once = suite.settings.concurrency
        run_with_callers(suite, CallContext(project), lambda callers: each(numbers, partial(work, callers), at_once))
    return [found[number] for number in numbers]


def exit_code(examples: Sequence[Example]) -> int:
    """As for a run: 1 where one is certainly wrong, else 3 where one could not be judged."""
    broken = [example for example in examples if not example.holds]
    return 1 if any(example.status != "error" for example in broken) else 3 if broken else 0
