"""Everything that one suite calls: its system, its grader, its embedding model and the user's own checks."""

import asyncio

from msgspec.structs import replace

from casewatch.calls.cache import Cache
from casewatch.calls.caller import Caller, Session
from casewatch.calls.fingerprint import code_files, file_hash
from casewatch.calls.usage import plus
from casewatch.core.model import Suite
from casewatch.core.project import Project
from casewatch.core.results import Usage
from casewatch.core.settings import SuiteFile, System
from casewatch.core.values import digest, encode

DEFAULT_EMBEDDINGS = "text-embedding-3-small"


class Callers:
    def __init__(self, suite: Suite, session: Session) -> None:
        self.suite, self._session = suite, session
        settings = suite.settings
        self.system = Caller(settings.system, settings, session, f"{suite.name} system")
        if session.dask and not settings.system.replay:
            self.system.move_to_cluster(session.dask)
        self.grader = Caller(settings.grader, settings, session, f"{suite.name} grader") if settings.grader else None
        self.prompts = dict(suite.prompts)
        self._others: dict[bytes, Caller] = {}

    def other(self, settings: System) -> Caller:
        """The caller for a system that a check needs."""
        key = encode(settings)
        if key not in self._others:
            # The user's own checks run here and cost nothing, so neither a budget nor a rate limit holds them.
            session = self._session if settings.openai else Session(self._session.project, self._session.cache)
            limits = self.suite.settings if settings.openai else replace(self.suite.settings, requests_per_minute=None)
            self._others[key] = Caller(settings, limits, session, f"{self.suite.name} checks")
        return self._others[key]

    def parties(self) -> tuple[Usage, Usage | None]:
        """The system and the grader. Embedding calls count as the grader's."""
        grader = self.grader.party(self.suite.prompts) if self.grader else None
        for embedder in (caller.party() for caller in self._others.values() if caller.settings.openai):
            grader = together(grader, embedder) if grader else replace(embedder, fingerprint=None)
        return self.system.party(), grader

    def digest(self) -> str:
        """Of the files that a run rests on. Two runs with one digest asked the same questions of the same code."""
        sides = [
            (caller.parts or caller.connection.identity, caller.settings.output) if caller else None
            for caller in (self.system, self.grader)
        ]
        cases = sorted((case.id, case.hash, case.tags) for case in self.suite.cases if not case.draft)
        # A check's own code decides verdicts too, as does that of a system which has no fingerprint.
        root, env = self._session.project
        local = [*scorers(self.suite), *(c.settings for c in (self.system, self.grader) if c and not c.parts)]
        code = sorted(file_hash(file) for system in local for file in code_files(system, root, env))
        return digest(sides, self.suite.prompts, cases, code)

    async def close(self) -> None:
        callers = filter(None, (self.system, self.grader, *self._others.values()))
        await asyncio.gather(*(caller.close() for caller in callers))


def together(one: Usage, other: Usage) -> Usage:
    """`one`, with the calls of `other` added."""
    return replace(
        one,
        model=one.model or other.model,
        calls=one.calls + other.calls,
        cached=one.cached + other.cached,
        input_tokens=one.input_tokens + other.input_tokens,
        output_tokens=one.output_tokens + other.output_tokens,
        cost=plus(one.cost, other.cost),
        saved=plus(one.saved, other.saved),
        oldest=min(filter(None, (one.oldest, other.oldest)), default=None),
    )


def scorers(suite: Suite) -> list[System]:
    """The programs behind the user's own checks in gated cases."""
    checks = (check for case in suite.cases if not case.draft for check in case.checks)
    own = {encode(check.value): check for check in checks if check.kind in ("python", "command")}
    return [System(**{check.kind: check.value}) for check in own.values()]


def embedding_model(suite: SuiteFile) -> System | None:
    """`embeddings`, or else the usual model at the grader's or the system's endpoint."""
    if suite.embeddings:
        return System(openai=replace(suite.embeddings, api="embeddings"))
    host = (suite.grader.openai if suite.grader else None) or suite.system.openai
    if not host:
        return None
    return System(openai=replace(host, model=DEFAULT_EMBEDDINGS, prompt=None, params={}, api="embeddings"))


def at_rest(suite: Suite, project: Project) -> Callers:
    """Callers that are only asked who they are: for the present files' `digest` and fingerprints."""
    return Callers(suite, Session(project, Cache(project.cache), dry=True))
