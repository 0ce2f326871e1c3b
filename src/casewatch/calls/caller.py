"""One call to a system: from the cache, or else within the budget and with retries; then validated and stored."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn, TypeAlias

import msgspec
from msgspec.structs import replace

from casewatch.calls.context import CallContext, Wanted
from casewatch.calls.cost import load_prices, price_reply
from casewatch.calls.fingerprint import differences, fingerprint
from casewatch.calls.retry import RetryPolicy
from casewatch.calls.reuse import make_key
from casewatch.calls.usage import Meter
from casewatch.core.errors import UsageError
from casewatch.core.model import Reply, Request, Suite
from casewatch.core.results import Role, Usage
from casewatch.core.settings import System
from casewatch.core.values import digest, encode
from casewatch.core.words import some
from casewatch.systems import CallError, NotCalled, call_once, connect
from casewatch.systems.replies import unwrap

if TYPE_CHECKING:
    from casewatch.calls import cluster

Validate: TypeAlias = Callable[[Reply], object]  # raises CallError for a reply that must not be used or kept

_REPLY = msgspec.json.Decoder(Reply, float_hook=float)


class Caller:
    def __init__(self, settings: System, suite: Suite, role: Role, context: CallContext) -> None:
        self.settings, self._suite, self._role, self._context = settings, suite, role, context
        self.connection = connect(settings, context.project)
        self.parts = fingerprint(settings, self.connection, context.project)
        self._code = digest(self.parts) if self.parts and not settings.replay else None
        self.retries = RetryPolicy(context.limiter(self.connection.endpoint, suite.settings), suite.settings)
        self._label = f"{suite.name} {role if settings in (suite.settings.system, suite.settings.grader) else 'checks'}"
        self._meter = Meter()
        self._stored: list[str] = []
        self._cluster: cluster.Cluster | None = None
        if context.dask and role == "system" and not settings.replay:
            from casewatch.calls.cluster import Cluster

            if not self.parts:
                raise UsageError(f"--dask must know that its workers run the same system; {self.how_to_cache}")
            self._cluster = Cluster(context.dask, settings, self.parts, suite.settings.timeout)

    async def __call__(self, request: Request, validate: Validate | None = None) -> Reply:
        if self.settings.replay:
            return self._use(await (await self.connection.ready())(request), validate)
        if not self._code:
            if self._context.dry:
                self._refuse(request, f"it is not cached; {self.how_to_cache}")
            return self._use(await self._pay(request, None), validate)
        key, replies = self._key(request), self._context.replies
        if running := replies.in_flight.get(key):
            if isinstance(found := await asyncio.shield(running), CallError):
                raise found
            return self._reuse(found, validate)
        if isinstance(found := replies.find(key, _REPLY, self._suite.settings.cache_days), Reply):
            try:
                return self._reuse(found, validate)
            except CallError as error:
                found = f"its cached reply does not serve: {error}"
        if self._context.dry:
            self._refuse(request, found or self._what_changed())
        whole = await replies.share(key, lambda: self._pay(request, key))
        reply = self._use(whole, validate)
        replies.store(key, whole, cheap=bool(self.settings.python) and (whole.latency_ms or 0) < 1)
        if not self._stored:
            self._context.cache.put(f"parts {self._label}", encode(self.parts))
        self._stored.append(key)
        return reply

    def _key(self, request: Request) -> str:
        return make_key(self._code, request.trial, self.connection.question(request))

    def is_free(self, request: Request) -> bool:
        """Whether it has a stored reply."""
        cached = self._code and not self._context.fresh and self._context.cache.get(self._key(request))
        return bool(self.settings.replay or cached)

    @property
    def how_to_cache(self) -> str | None:
        if self.parts:
            return None
        if self.settings.http:
            return "add `version: ${DEPLOYED_SHA}` (or whatever names what the server runs) to cache it"
        return 'add `watch: ["**"]` (or just the files that decide its answers) to cache it'

    def _refuse(self, request: Request, why: str) -> NoReturn:
        self._context.wanted.append(Wanted(self._suite.name, request.id, request.trial, self._role, why))
        raise NotCalled(why)

    def _what_changed(self) -> str:
        assert self.parts
        data = self._context.cache.get(f"parts {self._label}")
        changed = differences(msgspec.json.decode(data, type=dict[str, str]), self.parts) if data else ()
        return f"{some(changed)} changed" if changed else "this request is new"

    def _reuse(self, stored: Reply, validate: Validate | None) -> Reply:
        reply = self._use(replace(stored, cached=True), validate)
        self._meter.count_reused(reply)
        return reply

    def _use(self, whole: Reply, validate: Validate | None) -> Reply:
        """The cache holds replies whole, so that editing `output` or `price` costs no call."""
        reply = self._price(unwrap(whole, self.settings))
        if validate:
            validate(reply)
        self._meter.models.add(reply.model)
        return reply

    def _price(self, reply: Reply) -> Reply:
        # A model's list price is stored with its reply, so that a warm run need not load the prices.
        return reply if self.settings.openai and not self.settings.price else price_reply(reply, self.settings.price)

    async def _pay(self, request: Request, key: str | None) -> Reply:
        budget, counted = self._context.budget, False

        async def try_once(request: Request) -> Reply:
            nonlocal counted
            sent = True
            try:
                if self._cluster:
                    return self._charge(await self._cluster.call(request))
                return self._charge(await call_once(self.connection, request, self._suite.settings.timeout))
            except CallError as error:
                sent = error.fault != "unready"
                if error.billed and error.billed.input_tokens is not None:  # a reply that is cut off costs the most
                    self._charge(error.billed)
                raise
            finally:
                if sent and not counted:
                    counted = True
                    self._meter.calls += 1
                    if key:
                        self._context.replies.note_sent(key)

        if self.settings.openai:
            load_prices()  # now, so that it does not count as the latency of calls in flight
        try:
            if budget:
                await budget.reserve(try_once, self.connection.name)
            return await self.retries.send(try_once, request)
        except CallError as error:
            if error.fault in ("fatal", "unready"):
                raise NotCalled(self.retries.give_up(str(error))) from None
            raise
        finally:
            if budget:
                budget.release(try_once)

    def _charge(self, whole: Reply) -> Reply:
        """Gives the reply as it is stored."""
        whole = reply = replace(whole, at=round(time.time(), 3))
        if model := self.settings.openai:
            whole = reply = price_reply(whole, None, model.model, self.connection.endpoint)
        else:
            reply = unwrap(whole, self.settings)
        self._meter.count_paid(reply := self._price(reply))
        if self._context.budget:
            self._context.budget.charge(self.connection.name, reply.cost)
        return whole

    def usage(self, *more_parts: object) -> Usage:
        """`more_parts` also decide its answers, as a grader's prompts do."""
        whole = digest(self.parts, self.settings.output, more_parts) if self.parts else None
        return self._meter.read(self.connection.name, whole, getattr(self.connection, "recorded", None))

    async def close(self) -> None:
        await (self._cluster or self.connection).close()
        if self._stored and self.settings.watch and not self._cluster:
            self._forget_if_edited()

    def _forget_if_edited(self) -> None:
        """Replies may have come from the new files, and would pass for the old ones' once the edit is undone."""
        assert self.parts
        now = {}
        with suppress(OSError, UsageError):
            now = fingerprint(self.settings, self.connection, self._context.project) or {}
        if changed := [name for name in differences(self.parts, now) if name in self.parts]:
            for key in self._stored:
                self._context.cache.drop(key)
            note = f"{self._label}: {some(changed)} changed during the run, so its replies were not cached"
            self._context.cache.notes[f"{note}; keep what the application writes out of `watch`."] = None
