"""The one path of every call: cache, budget, pace, deadline, retries, validation, and back into the cache."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import msgspec
from msgspec.structs import replace

from casewatch.calls.cache import Cache
from casewatch.calls.cost import Budget, list_price, load_prices, own_price
from casewatch.calls.fingerprint import differences, fingerprint
from casewatch.calls.rate_limit import RateLimiter
from casewatch.calls.retry import Line
from casewatch.calls.usage import Tally
from casewatch.core.errors import UsageError
from casewatch.core.model import Reply, Request
from casewatch.core.project import Project
from casewatch.core.results import Usage
from casewatch.core.settings import SuiteFile, System
from casewatch.core.values import digest, encode
from casewatch.core.words import some
from casewatch.systems import CallError, Connection, call_once, connect
from casewatch.systems.replay import Recorded, recorded
from casewatch.systems.replies import unwrap

if TYPE_CHECKING:
    from casewatch.calls.cluster import Cluster

Accept: TypeAlias = Callable[[Reply], object]  # raises CallError for a reply that must not be used or kept

_decode_reply = msgspec.json.Decoder(Reply, float_hook=float).decode


class NotCalled(CallError):
    """The call was not made, or it showed that none can work."""


@dataclass
class Session:
    """What all the callers of one run share."""

    project: Project
    cache: Cache
    fresh: bool = False
    dry: bool = False  # call nothing: a miss is an error that says why it missed
    budget: Budget | None = None
    dask: str | None = None  # the address of a scheduler, whose workers make the system's calls
    recording: bool = False
    verdicts: list[Recorded] = field(default_factory=list)  # the grader's, while recording
    paces: dict[str, RateLimiter] = field(default_factory=dict)
    flying: dict[str, "asyncio.Future[Reply | CallError]"] = field(default_factory=dict)
    renewed: set[str] = field(default_factory=set)  # keys that this fresh run has already overwritten


class Caller:
    def __init__(self, settings: System, suite: SuiteFile, session: Session, label: str) -> None:
        """`label` names this system among the project's, such as "support grader"."""
        self.settings, self._suite, self._session, self._label = settings, suite, session, label
        self.connection: Connection = connect(settings, session.project)
        self.parts = fingerprint(settings, self.connection, session.project)
        self._code = digest(self.parts) if self.parts and not settings.replay else None
        pace = RateLimiter(suite.concurrency, suite.requests_per_minute)
        endpoint = self.connection.endpoint
        self.line = Line(session.paces.setdefault(endpoint, pace) if endpoint else pace, suite)
        self._tally = Tally()
        self._stored: list[str] = []
        self._cluster: Cluster | None = None

    def move_to_cluster(self, address: str) -> None:
        from casewatch.calls.cluster import Cluster

        if not self.parts:
            raise UsageError(f"--dask must be able to tell that its workers run the same system; {self.how_to_cache}")
        self._cluster = Cluster(address, self.settings, self.parts, self._suite.timeout)

    async def close(self) -> None:
        await (self._cluster or self.connection).close()
        if self._stored and self.settings.watch and not self._cluster:
            self._forget_if_edited()

    def _forget_if_edited(self) -> None:
        """Replies may have come from the new files, and would pass for the old ones' once the edit is undone."""
        assert self.parts
        now = {}
        with suppress(OSError, UsageError):
            now = fingerprint(self.settings, self.connection, self._session.project) or {}
        if changed := [name for name in differences(self.parts, now) if name in self.parts]:
            for key in self._stored:
                self._session.cache.drop(key)
            note = f"{self._label}: {some(changed)} changed during the run, so its replies were not cached"
            self._session.cache.notes[f"{note}; keep what the application writes out of `watch`."] = None

    async def __call__(self, request: Request, accept: Accept | None = None) -> Reply:
        if self.settings.replay:
            return self._checked(await (await self.connection.ready())(request), accept)
        if not self._code:
            if self._session.dry:
                raise NotCalled(f"it is not cached; {self.how_to_cache}")
            return (await self._paid(request, accept, None))[1]
        key = self._key(request)
        if twin := self._session.flying.get(key):
            if isinstance(shared := await asyncio.shield(twin), CallError):
                raise shared
            return self._reused(shared, accept)
        if reply := self._from_cache(key, accept):
            return reply
        outcome: Reply | CallError = NotCalled("the run was stopped")
        self._session.flying[key] = asyncio.get_running_loop().create_future()
        try:
            outcome, reply = await self._paid(request, accept, key)
        except CallError as error:
            outcome = error
            raise
        finally:
            self._session.flying.pop(key).set_result(outcome)
        return reply

    def _key(self, request: Request) -> str:
        asked = encode((self._code, request.trial, self.connection.question(request)))
        return hashlib.blake2b(asked, digest_size=20).hexdigest()

    def is_free(self, request: Request) -> bool:
        """Whether it has a stored reply."""
        cached = self._code and not self._session.fresh and self._session.cache.get(self._key(request))
        return bool(self.settings.replay or cached)

    def note_verdict(self, case_id: str, prompt: str, reply: Reply) -> None:
        if self._session.recording:
            self._session.verdicts.append(recorded(case_id, prompt, reply, self.connection.name))

    @property
    def how_to_cache(self) -> str | None:
        if self.parts:
            return None
        if self.settings.http:
            return "add `version: ${DEPLOYED_SHA}` (or whatever names what the server runs) to cache it"
        return 'add `watch: ["**"]` (or just the files that decide its answers) to cache it'

    def _from_cache(self, key: str, accept: Accept | None) -> Reply | None:
        session, why = self._session, None
        if session.fresh and key not in session.renewed:
            why = "--fresh reads nothing from the cache"
        elif data := session.cache.get(key):
            try:
                stored = _decode_reply(data)
                if -86400 < time.time() - stored.at <= self._suite.cache_days * 86400 or key in session.renewed:
                    return self._reused(stored, accept)
                why = f"its reply is older than `cache_days` ({self._suite.cache_days:g})"
            except (msgspec.DecodeError, UnicodeDecodeError):
                session.cache.ignore_entry()
            except CallError as error:
                why = f"its cached reply does not serve: {error}"
        if session.dry:
            raise NotCalled(why or self._what_changed())
        return None

    def _what_changed(self) -> str:
        assert self.parts
        data = self._session.cache.get(f"parts {self._label}")
        old = msgspec.json.decode(data, type=dict[str, str]) if data else self.parts
        changed = differences(old, self.parts)
        return f"{some(changed)} changed" if changed else "this request is new"

    def _reused(self, stored: Reply, accept: Accept | None) -> Reply:
        reply = self._checked(replace(stored, cached=True), accept)
        self._tally.reused(reply)
        return reply

    def _checked(self, whole: Reply, accept: Accept | None) -> Reply:
        reply = self._priced(whole)
        if accept:
            accept(reply)
        self._tally.models.add(reply.model)
        return reply

    def _priced(self, whole: Reply) -> Reply:
        reply = unwrap(whole, self.settings)
        if self.settings.price:
            return replace(reply, cost=own_price(reply, self.settings.price))
        if reply.cost is None and reply is not whole and not self.settings.openai:
            return replace(reply, cost=list_price(reply, None, None))
        return reply

    async def _paid(self, request: Request, accept: Accept | None, key: str | None) -> tuple[Reply, Reply]:
        """Make the call. Gives the reply whole, as it is stored, and as it is used."""
        session, budget = self._session, self._session.budget
        try:
            async with budget.spending(self.connection.name) if budget else nullcontext():
                whole = await self._sent(request, key)
                try:
                    self._account(self._priced(whole))
                except CallError:
                    self._account_unusable(whole)
                    raise
        except CallError as error:
            if error.fault in ("fatal", "unready"):
                raise NotCalled(self.line.give_up(str(error))) from None
            raise
        reply = self._checked(whole, accept)
        if key:
            session.cache.put(key, encode(whole), cheap=bool(self.settings.python) and (whole.latency_ms or 0) < 1)
            if session.fresh:
                session.renewed.add(key)
            if not self._stored:
                session.cache.put(f"parts {self._label}", encode(self.parts))
            self._stored.append(key)
        return whole, reply

    async def _sent(self, request: Request, key: str | None) -> Reply:
        model, counted = self.settings.openai, False

        async def try_once(request: Request) -> Reply:
            nonlocal counted
            sent = True
            try:
                if self._cluster:
                    return await self._cluster.call(request)
                return await call_once(self.connection, request, self._suite.timeout)
            except CallError as error:
                sent = error.fault != "unready"
                if error.billed:
                    self._account_unusable(error.billed)
                raise
            finally:
                if sent and not counted:
                    counted = True
                    self._tally.calls += 1
                    if key and self._session.fresh:
                        # Whatever a fresh call brought, the old reply must not turn the next plain run green.
                        self._session.cache.drop(key)

        if model:
            load_prices()  # now, so that it does not count as the latency of calls in flight
        reply = await self.line.reply(try_once, request)
        cost = list_price(reply, model.model, self.connection.endpoint) if model else None
        return replace(reply, at=round(time.time(), 3), cost=cost)

    def _account_unusable(self, reply: Reply) -> None:
        """A reply that is cut off is the dearest of all, so it counts towards the cost and the budget."""
        model, price = self.settings.openai, self.settings.price
        if model and reply.input_tokens is not None:
            cost = own_price(reply, price) if price else list_price(reply, model.model, self.connection.endpoint)
            self._account(replace(reply, cost=cost))

    def _account(self, reply: Reply) -> None:
        self._tally.paid(reply)
        if self._session.budget:
            self._session.budget.charge(self.connection.name, reply.cost)

    def party(self, *more_parts: object) -> Usage:
        """Who this is and what was asked of it. `more_parts` also decide its answers, as a grader's prompts do."""
        whole = digest(self.parts, self.settings.output, more_parts) if self.parts else None
        return self._tally.party(self.connection.name, whole, getattr(self.connection, "recorded", None))
