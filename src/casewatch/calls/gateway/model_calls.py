"""One call from an application to a model: from the cache, or else within the budget and the rate limit."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec.structs import replace

from casewatch.calls.context import CallContext
from casewatch.calls.cost import load_prices, price_reply
from casewatch.calls.gateway.credentials import STAND_IN, KeyVariables, read_credentials
from casewatch.calls.gateway.requests import RequestLog, describe_request, make_request_key
from casewatch.calls.gateway.trace import Call, Trace
from casewatch.calls.gateway.vectors import read_direction
from casewatch.calls.reuse import make_key
from casewatch.core.model import Reply, Step
from casewatch.core.redaction import excerpt, holds_secret
from casewatch.core.settings import SuiteFile
from casewatch.core.values import Json, digest, encode
from casewatch.systems import CallError, NotCalled, web
from casewatch.systems.event_text import read_model_text
from casewatch.systems.events import read_events
from casewatch.systems.protocols.model import Prompt, Protocol
from casewatch.systems.protocols.recognition import recognise

if TYPE_CHECKING:
    from casewatch.calls.gateway.server import Exchange

# A provider that will not take this input has answered, and what the application makes of that can be judged.
_DECLINED = re.compile(
    r"content_filter|content_policy|invalid_prompt|flagged|(cyber|bio)_policy|context.(length|size|window)|too long"
)
_FORGOTTEN = re.compile(r"not.found|expired", re.IGNORECASE)
_HELD_BACK = "it was still waiting for the rate limit, the budget or an equal request"


class _Stored(msgspec.Struct, gc=False):
    at: float
    content_type: str
    body: str  # each byte as one character, since some streams are binary
    reply: Reply
    added_ms: float
    direction: str = ""  # of an embedding
    streaming_ms: float = 0.0


class _Asked(NamedTuple):
    protocol: Protocol
    prompt: Prompt
    body: Json


_STORED = msgspec.json.Decoder(_Stored, float_hook=float)


class ModelCalls:
    def __init__(self, name: str, settings: SuiteFile, context: CallContext, on_step: Callable[[Step], None]) -> None:
        self._name, self._suite, self._system = name, settings, settings.system
        self._context, self._on_step = context, on_step
        self._ignore = [re.compile(pattern) for pattern in settings.system.ignore]
        self.keys = KeyVariables(context.cache, name, context.project.env)
        self.log = RequestLog(context.cache, name, self._ignore)
        self.swapped: set[str] = set()
        self.attempts = 0

    def recognise(self, exchange: "Exchange") -> _Asked | None:
        """Also swaps the model, where the suite says so."""
        try:
            body = msgspec.json.decode(exchange.body) if exchange.method == "POST" else None
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
        if not (found := recognise(exchange.url.raw_path, body)):
            return None
        protocol, prompt = found
        if other := self._system.models.get(prompt.model):
            if exchange.headers.get("authorization", "").startswith("AWS4-"):
                raise CallError("`models` cannot change a request that is signed for AWS; use a Bedrock API key")
            self.swapped.add(prompt.model)
            path, body = protocol.swap_model(exchange.url.raw_path, body, other)
            exchange.url, exchange.body = exchange.url.with_path(path, encoded=True, keep_query=True), encode(body)
            prompt = replace(prompt, model=other)
        return _Asked(protocol, prompt, body)

    async def answer(self, trace: Trace, exchange: "Exchange", asked: _Asked) -> None:
        self.attempts += 1
        self.keys.learn(read_credentials(exchange.headers, exchange.url.query))
        request = make_request_key(exchange, asked.body, asked.prompt, self._ignore)
        number, replies = trace.take_number(request), self._context.replies
        # An embedding is the same for every case, such as those of an index that is built on first use.
        key = make_key(request) if asked.protocol.deterministic else make_key(trace.case, trace.trial, request, number)
        call = Call(describe_request(asked.prompt, str(exchange.url.origin()), self._ignore), key)
        trace.calls.append(call)
        try:
            while (running := replies.in_flight.get(key)) is not None:
                await asyncio.shield(running)
            since = 0 if asked.protocol.deterministic else replies.last_renewed(self._name, trace.case, trace.trial)
            found = None if trace.afresh else replies.find(key, _STORED, self._suite.cache_days, since)
            if isinstance(found, _Stored):
                exchange.reply(found.body.encode("latin-1"), found.content_type)
                self._finish(call, found, cached=True)
            elif self._context.dry:
                raise NotCalled(found or self.log.explain_miss(trace, call.step))
            else:
                await replies.share(key, lambda: self._pay(trace, call, exchange, asked))
        except NotCalled:
            trace.calls.remove(call)
            raise
        except asyncio.CancelledError:
            call.overtaken = trace.is_overtaken(call)
            why = f"{call.step.server} had not answered" if exchange.is_sent else _HELD_BACK
            self._fail(call, CallError(f"{why} when the application gave up", "busy"))
            raise
        except CallError as error:
            self._fail(call, error)
        finally:
            if call.step.error or not call.step.response_hash:
                trace.return_number(request, number)

    async def _pay(self, trace: Trace, call: Call, exchange: "Exchange", asked: _Asked) -> None:
        budget, name = self._context.budget, f"the model {asked.prompt.model}"
        limiter = self._context.limiter(call.step.server, self._suite)
        limiter.allow(self._suite.concurrency, self._suite.requests_per_minute)
        if not self._system.price:
            load_prices()
        try:
            with trace.clock_stopped():
                try:
                    if budget:
                        await budget.reserve(exchange, name)
                except CallError as error:
                    raise NotCalled(str(error)) from None
                await limiter.wait_turn()
            self._context.replies.note_sent(call.key)
            self.log.note_miss(trace, call.step, asked.body)
            response, latency_ms = await self._forward(trace, call, exchange)
            if response.status == 429:
                limiter.throttled()
            if response.status != 200:
                self._read_refusal(trace, call, response, asked.prompt)
                return
            limiter.answered()
            reply, whole = _read_reply(asked.protocol, response, call.step.server)
            reply = replace(reply, latency_ms=latency_ms)
            if not self._system.price:
                reply = price_reply(reply, None, asked.prompt.model, call.step.server)
            content_type = response.headers.get("content-type", "application/json")
            stored = _Stored(round(time.time(), 3), content_type, response.body.decode("latin-1"), reply, call.added_ms)
            stored.streaming_ms = _measure_streaming(response)
            if asked.protocol.deterministic:
                stored.direction = read_direction(response.body)
            if not whole:
                call.step = replace(call.step, unread=True)
            elif not _splits_secret(reply, response.body):
                self._context.replies.store(call.key, stored)
            self._finish(call, stored, cached=False)
            if budget:
                budget.charge(name, call.step.cost)
        except asyncio.CancelledError:
            if budget and call.added_ms:  # it had gone to the provider
                budget.charge_unanswered(name)
            raise
        finally:
            if budget:
                budget.release(exchange)

    async def _forward(self, trace: Trace, call: Call, exchange: "Exchange") -> tuple[web.Response, float]:
        began = time.perf_counter()
        trace.at_provider.start()
        try:
            return await exchange.forward(), round((time.perf_counter() - began) * 1000, 1)
        except CallError:
            exchange.break_off()
            raise
        finally:
            call.added_ms = trace.at_provider.stop()

    def _read_refusal(self, trace: Trace, call: Call, response: web.Response, prompt: Prompt) -> None:
        if 300 <= response.status < 400:  # the application follows it, or says that it cannot
            trace.calls.remove(call)
            return
        hint = ""
        if response.status in (400, 401, 403) and self.keys.missing:
            hint = f'; {", ".join(self.keys.missing)} is not set, so "{STAND_IN}" was sent; set it, or put it in .env'
            hint += " (if the application no longer takes its key from there, clear the cache)"
        error = web.status_error(response, call.step.server, hint, fatal=())
        if response.status in (400, 403, 413, 422) and _DECLINED.search(response.text):
            call.step = replace(call.step, error=str(error))
            return
        if response.status in (400, 404) and prompt.refers_back and _FORGOTTEN.search(response.text):
            trace.forgotten = trace.continues or any(step.cached for step in trace.steps)
        raise error

    def _fail(self, call: Call, error: CallError) -> None:
        # No one failure ends the run, since the cases whose calls are cached can still be judged.
        fault = "answer" if error.fault == "fatal" else error.fault
        call.failure = CallError(f"its call to {call.step.model} failed: {error}", fault, error.retry_after)
        call.step, call.added_ms = replace(call.step, error=str(error)), 0

    def _finish(self, call: Call, stored: _Stored, cached: bool) -> None:
        reply = price_reply(stored.reply, self._system.price) if self._system.price else stored.reply
        call.added_ms, call.streaming_ms, call.answered = stored.added_ms, stored.streaming_ms, time.monotonic()
        call.step = replace(
            call.step,
            response=reply.output,
            response_hash=digest(reply.output + stored.direction, [(one.name, one.args) for one in reply.tool_calls]),
            tool_calls=reply.tool_calls,
            served_as=reply.model,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cost=reply.cost,
            latency_ms=reply.latency_ms,
            cached=cached,
            received=stored.at,
        )
        self._on_step(call.step)


def _measure_streaming(response: web.Response) -> float:
    """The milliseconds from a reply's first words to its end."""
    with suppress(CallError, ValueError):
        events = (len(response.arrivals) > 1 and read_events(response)) or ()
        for event in events:
            if event.ms and read_model_text(event.data):
                return (response.took_ms or 0) - event.ms
    return 0


def _splits_secret(reply: Reply, body: bytes) -> bool:
    """A stream holds a secret in pieces, which the cache would not find and seal."""
    if not holds_secret(reply):
        return False
    try:
        return not isinstance(msgspec.json.decode(body), dict)
    except msgspec.DecodeError:
        return True


def _read_reply(protocol: Protocol, response: web.Response, server: str) -> tuple[Reply, bool]:
    """And whether it was understood. One that was not has still reached the application, which may know better."""
    with suppress(ValueError):
        return protocol.read_reply(response.body), True
    if web.PAGE.match(response.text) or not response.body.strip():
        raise CallError(f"{server} did not reply as the API does: {excerpt(response.text, 300)}", "busy")
    return Reply(response.text[:20_000]), False
