"""`--dask`: a system's calls, made on the workers of a Dask cluster. Cache, budget, pace and verdict stay here."""

import asyncio
import os
from contextlib import suppress
from typing import Any

import msgspec

from casewatch import __version__
from casewatch.calls.fingerprint import differences, fingerprint
from casewatch.core.errors import UsageError
from casewatch.core.model import Reply, Request
from casewatch.core.project import find_project
from casewatch.core.redaction import redact
from casewatch.core.settings import System
from casewatch.core.values import encode, numeral
from casewatch.core.words import some
from casewatch.systems import CallError, Connection, Fault, call_once, connect

_CONNECT_SECONDS = 10
_NO_WORKER_SECONDS = 60
_POLL_SECONDS = 5


class _Assignment(msgspec.Struct, frozen=True):
    token: str  # of this suite in this run
    version: str
    settings: System
    parts: dict[str, str]
    timeout: float


class _Outcome(msgspec.Struct):
    reply: Reply | None = None
    error: str = ""
    fault: Fault = "answer"
    retry_after: float | None = None


class Cluster:
    def __init__(self, address: str, settings: System, parts: dict[str, str], timeout: float) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--dask needs Dask; in the environment of casewatch: pip install distributed") from None
        self._address, self._dask = address, distributed
        self._token = os.urandom(8).hex()
        self._assignment = encode(_Assignment(self._token, __version__, settings, parts, timeout))
        self._client: Any = None
        self._joining: asyncio.Task[None] | None = None

    async def _join(self) -> None:
        try:
            self._client = await self._dask.Client(
                self._address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False
            )
            refusals = await self._client.run(_refusal, self._assignment)
        except Exception as error:  # Dask passes on whatever a worker raised
            message = f"cannot use the Dask cluster at {self._address}, whose workers need casewatch: {error}"
            raise CallError(message, "fatal") from None
        for worker, refusal in refusals.items():
            if refusal:
                raise CallError(f"the Dask worker {worker} is refused: {refusal}", "fatal")

    async def call(self, request: Request) -> Reply:
        """The worker keeps the time, so that waiting in Dask's queue is neither latency nor a timeout."""
        self._joining = self._joining or asyncio.create_task(self._join())
        await asyncio.shield(self._joining)
        future = self._client.submit(_answer, self._assignment, encode(request), pure=False)
        result, alone = asyncio.ensure_future(self._result(future)), 0
        try:
            while not (await asyncio.wait([result], timeout=_POLL_SECONDS))[0]:
                with suppress(OSError):  # a scheduler that is gone ends the wait by itself
                    alone = 0 if await self._client.nthreads() else alone + _POLL_SECONDS
                if alone >= _NO_WORKER_SECONDS:
                    raise CallError(f"the Dask cluster has had no worker for {_NO_WORKER_SECONDS} s", "fatal")
        finally:
            result.cancel()
        outcome = msgspec.json.decode(result.result(), type=_Outcome)
        if outcome.reply is None:
            raise CallError(outcome.error, outcome.fault, outcome.retry_after)
        return outcome.reply

    async def _result(self, future: Any) -> bytes:
        try:
            return bytes(await future)
        except self._dask.KilledWorker:
            raise CallError("each Dask worker that took this case died") from None
        except Exception as error:
            raise CallError(f"the Dask cluster failed: {error!r}", "fatal") from None

    async def close(self) -> None:
        if self._client:
            with suppress(Exception):  # the results are in; a cluster that has gone cannot change them
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await self._client.run(_release, self._token, on_error="ignore")
            await self._client.close()


# What follows runs on the workers, each of which was started in its own copy of the project.

_connections: dict[str, Connection] = {}


def _connection(assignment: _Assignment) -> Connection:
    """Every call comes through here, so a worker that joins late is checked too."""
    if assignment.token not in _connections:
        if assignment.version != __version__:
            raise UsageError(f"it has casewatch {__version__}, not {assignment.version}")
        project = find_project()
        connection = connect(assignment.settings, project)
        if changed := differences(assignment.parts, fingerprint(assignment.settings, connection, project) or {}):
            raise UsageError(f"its copy of the project differs in {some(changed)}")
        _connections[assignment.token] = connection
    return _connections[assignment.token]


def _read(assignment: bytes) -> _Assignment:
    return msgspec.json.Decoder(_Assignment, float_hook=numeral).decode(assignment)


async def _refusal(assignment: bytes) -> str | None:
    try:
        _connection(_read(assignment))
    except UsageError as error:
        return str(error)
    return None


async def _answer(assignment: bytes, request: bytes) -> bytes:
    given, asked = _read(assignment), msgspec.json.Decoder(Request, float_hook=numeral).decode(request)
    try:
        return encode(_Outcome(await call_once(_connection(given), asked, given.timeout)))
    except UsageError as error:
        return encode(_Outcome(error=f"a Dask worker is refused: {error}", fault="fatal"))
    except CallError as error:
        return encode(_Outcome(None, redact(str(error)), error.fault, error.retry_after))


async def _release(token: str) -> None:
    if connection := _connections.pop(token, None):
        await connection.close()
