"""Everything that one suite calls: its system, its grader, its embedding model and the user's own checks."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, closing
from typing import TypeVar

from msgspec.structs import replace

from casewatch.calls.caller import Caller
from casewatch.calls.context import CallContext
from casewatch.calls.fingerprint import code_files, file_hash
from casewatch.calls.usage import sum_by_name
from casewatch.core.model import OWN_CHECKS, Suite
from casewatch.core.project import Project
from casewatch.core.results import Role, Usage
from casewatch.core.settings import SuiteFile, System
from casewatch.core.values import digest, encode

T = TypeVar("T")

DEFAULT_EMBEDDINGS = "text-embedding-3-small"


class Callers:
    """Making these starts nothing, so they can also just be asked for their `digest` and fingerprints."""

    def __init__(self, suite: Suite, context: CallContext) -> None:
        self.suite, self.context, settings = suite, context, suite.settings
        self.system = Caller(settings.system, suite, "system", context)
        self.grader = Caller(settings.grader, suite, "grader", context) if settings.grader else None
        self.plays_tools = any(case.tool_results for case in suite.cases)
        self.prompts = dict(suite.prompts)
        self._others: dict[bytes, Caller] = {}

    def other(self, settings: System) -> Caller:
        """The caller for a system that a check needs."""
        key, suite, context = encode(settings), self.suite, self.context
        if key not in self._others:
            if not settings.openai:  # the user's own check costs nothing, so no budget or rate limit holds it
                suite = replace(suite, settings=replace(suite.settings, requests_per_minute=None))
                context = CallContext(context.project, dry=context.dry)
            self._others[key] = Caller(settings, suite, "grader", context)
        return self._others[key]

    def usage(self) -> dict[Role, Usage]:
        """Embedding calls count as the grader's."""
        parts: list[dict[Role, Usage]] = [{"system": self.system.usage()}]
        if models := self.system.model_usage():
            parts.append({"model": models})
        if self.grader:
            parts.append({"grader": self.grader.usage(self.suite.prompts)})
        for caller in self._others.values():
            if caller.settings.openai:
                parts.append({"grader": replace(caller.usage(), fingerprint=None)})
        return sum_by_name(parts)

    def digest(self) -> str:
        """Of the files that a run rests on. Two runs with one digest asked the same questions of the same code."""
        sides = [
            (caller.parts or [caller.connection.identity, caller.settings.models], caller.settings.output)
            if caller
            else None
            for caller in (self.system, self.grader)
        ]
        cases = sorted((case.id, case.hash, case.tags) for case in self.suite.cases if not case.draft)
        # A check's own code decides verdicts too, as does that of a system which has no fingerprint.
        root, env = self.context.project
        local = [*scorers(self.suite), *(c.settings for c in (self.system, self.grader) if c and not c.parts)]
        code = sorted(file_hash(file) for system in local for file in code_files(system, root, env))
        return digest(sides, self.suite.prompts, cases, code)

    async def aclose(self) -> None:
        callers = filter(None, (self.system, self.grader, *self._others.values()))
        await asyncio.gather(*(caller.close() for caller in callers))


def run_with_callers(suite: Suite, context: CallContext, work: Callable[[Callers], Awaitable[T]]) -> T:
    """For a command that calls one suite's models outside a run. It closes the context."""

    async def work_and_close() -> T:
        async with aclosing(Callers(suite, context)) as callers:
            return await work(callers)

    with closing(context):
        return asyncio.run(work_and_close())


def scorers(suite: Suite) -> list[System]:
    """The programs behind the user's own checks in gated cases."""
    checks = (check for case in suite.cases if not case.draft for check in case.checks)
    own = {encode(check.value): check for check in checks if check.kind in OWN_CHECKS}
    return [System(**{check.kind: check.value}) for check in own.values()]


def embedding_model(suite: SuiteFile) -> System | None:
    """`embeddings`, or else the usual model at the grader's or the system's endpoint."""
    if suite.embeddings:
        return System(openai=replace(suite.embeddings, api="embeddings"))
    host = (suite.grader.openai if suite.grader else None) or suite.system.openai
    if not host:
        return None
    return System(openai=replace(host, model=DEFAULT_EMBEDDINGS, prompt=None, params={}, api="embeddings"))


def suite_fingerprints(suite: Suite, project: Project) -> tuple[str, dict[Role, Usage]]:
    """The digest of the present files, and who has each role."""
    with closing(CallContext(project)) as context:
        callers = Callers(suite, context)
        return callers.digest(), callers.usage()
