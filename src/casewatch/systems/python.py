"""A Python function, in long-lived worker processes: one call at a time each, so that each can be killed."""

import asyncio
import math
import os
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from casewatch.core import limits
from casewatch.core.model import Reply, Request
from casewatch.core.project import Project
from casewatch.core.redaction import excerpt
from casewatch.core.settings import System
from casewatch.core.values import Json, encode
from casewatch.systems import CallError, Send
from casewatch.systems.processes import Child

_WORKER = Path(__file__).with_name("worker") / "main.py"
_IMPORT_SECONDS = 300
# Another worker costs another import, so one is started only for a call that would otherwise wait this long.
_PATIENCE_SECONDS = 0.03
_QUICK_MS = 0.2  # while calls take less than this, more workers would only wait for us
_SLOW_IMPORT_SECONDS = 0.5  # past this, no more workers import at once than there are processors


class _Message(msgspec.Struct):
    output: str = ""
    error: str | None = None
    ms: float | None = None


_decode = msgspec.json.Decoder(_Message).decode


def _read(line: bytes) -> _Message:
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise CallError(
            f"`interpreter` printed something of its own: {excerpt(line.decode(errors='replace'))}"
        ) from None


class Connection:
    endpoint: str | None = None

    def __init__(self, settings: System, project: Project) -> None:
        assert settings.python
        self._target, self._project = settings.python, project
        self._interpreter = settings.interpreter or sys.executable
        self._idle: asyncio.Queue[Child] = asyncio.Queue()
        self._workers: set[Child] = set()
        self._starting: set[asyncio.Task[None]] = set()
        self._waiting = 0
        self._at_once: float = 1  # the first starts alone, so that a function that cannot be imported is tried once
        self._most: float = math.inf
        self._quick_at = -math.inf  # when the first worker came, or a call was last quick
        self._failure: str | None = None
        self.name = f"python {settings.python}"
        self.identity: Json = [settings.python, settings.interpreter]

    def question(self, request: Request) -> Json:
        return request.input

    async def ready(self) -> Send:
        while True:
            worker = await self._next_idle() if self._idle.empty() else self._idle.get_nowait()
            if worker.code is None:
                return partial(self._send, worker)
            self._workers.discard(worker)

    async def _next_idle(self) -> Child:
        """Whichever is free first: a worker that is busy now, or a new one."""
        self._waiting += 1
        try:
            if not self._workers:
                self._grow()
            while not self._failure:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        return await self._idle.get()
                if time.monotonic() - self._quick_at >= _PATIENCE_SECONDS:
                    self._grow()
            raise CallError(self._failure, "fatal")
        finally:
            self._waiting -= 1

    def _grow(self) -> None:
        wanted = min(self._waiting - self._idle.qsize(), self._at_once, self._most - len(self._workers))
        if len(self._starting) < wanted and not self._failure:
            self._starting.add(task := asyncio.create_task(self._add()))
            task.add_done_callback(self._starting.discard)

    async def _add(self) -> None:
        began = time.monotonic()
        try:
            worker = await self._start()
        except CallError as error:
            # An application that locks a file or a port, or fills the memory, is served by the workers that it has.
            self._most = max(len(self._workers), 1)
            if not self._workers and len(self._starting) == 1:
                self._failure = str(error)
            return
        if not self._workers:
            self._quick_at = time.monotonic()
            self._at_once = (os.cpu_count() or 1) if time.monotonic() - began > _SLOW_IMPORT_SECONDS else math.inf
        self._workers.add(worker)
        self._idle.put_nowait(worker)

    async def _start(self) -> Child:
        argv = [self._interpreter, "-X", "utf8", str(_WORKER), self._target, str(limits.REPLY_BYTES)]
        worker = await Child.start(argv, self._project.root, self._project.env, by_line=True)
        try:
            await self._loaded(worker)
        except BaseException:
            await worker.end()
            raise
        return worker

    async def _loaded(self, worker: Child) -> None:
        try:
            async with asyncio.timeout(_IMPORT_SECONDS):
                greeting = await worker.output
        except TimeoutError:
            raise CallError(f"importing {self._target} took over {_IMPORT_SECONDS} s") from None
        if error := _read(greeting).error if greeting else f"Python {worker.ending()}":
            hint = "\nIf your application has its own environment, set `interpreter:` in _suite.yaml."
            raise CallError(f"cannot load {self._target}: {error}{hint if 'No module' in error else ''}")

    async def _send(self, worker: Child, request: Request) -> Reply:
        try:
            line = await worker.ask(encode(request.input) + b"\n")
            if not line:
                raise CallError(f"the Python process {worker.ending()}")
            message = _read(line)
        except BaseException:
            await worker.end()
            self._workers.discard(worker)
            raise
        self._idle.put_nowait(worker)
        if message.ms is not None and message.ms < _QUICK_MS:
            self._quick_at = time.monotonic()
        if message.error:
            raise CallError(message.error)
        return Reply(message.output, latency_ms=message.ms)

    async def close(self) -> None:
        for task in self._starting:
            task.cancel()
        await asyncio.gather(*self._starting, return_exceptions=True)
        await asyncio.gather(*(worker.end(patience=0.5) for worker in self._workers))
