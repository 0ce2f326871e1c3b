"""A Python function, in long-lived worker processes: one call at a time each, so that each can be killed."""

import asyncio
import sys
from functools import partial
from pathlib import Path

import msgspec

from casewatch.model import Reply, Request
from casewatch.project import Project
from casewatch.settings import System
from casewatch.systems import CallError, Send
from casewatch.systems.processes import Child
from casewatch.values import Json, encode

_WORKER = Path(__file__).with_name("worker") / "main.py"
_IMPORT_SECONDS = 300
# Another worker costs another import, so one is started only for a call that would otherwise wait this long.
_PATIENCE_SECONDS = 0.03


class _Message(msgspec.Struct):
    output: str = ""
    error: str | None = None
    ms: float | None = None


_decode = msgspec.json.Decoder(_Message).decode


class Connection:
    endpoint: str | None = None

    def __init__(self, settings: System, project: Project) -> None:
        assert settings.python
        self._target, self._project = settings.python, project
        self._interpreter = settings.interpreter or sys.executable
        self._idle: asyncio.Queue[Child] = asyncio.Queue()
        self._workers: set[Child] = set()
        self._first: asyncio.Task[None] | None = None
        self.name = f"python {settings.python}"
        self.identity: Json = [settings.python, settings.interpreter]

    def question(self, request: Request) -> Json:
        return request.input

    async def ready(self) -> Send:
        # The first worker starts alone, so that a function that cannot be imported is tried once.
        self._first = self._first or asyncio.create_task(self._start_first())
        await (self._first if self._first.done() else asyncio.shield(self._first))
        while True:
            try:
                if not self._idle.empty():
                    worker = self._idle.get_nowait()
                else:
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        worker = await self._idle.get()
            except TimeoutError:
                worker = await self._start()
            if worker.code is None:
                return partial(self._send, worker)

    async def _start_first(self) -> None:
        self._idle.put_nowait(await self._start())

    async def _start(self) -> Child:
        argv = [self._interpreter, "-X", "utf8", str(_WORKER), self._target]
        worker = await Child.start(argv, self._project.root, self._project.env, by_line=True)
        self._workers.add(worker)
        try:
            async with asyncio.timeout(_IMPORT_SECONDS):
                greeting = await worker.output
        except TimeoutError:
            raise CallError(f"importing {self._target} took over {_IMPORT_SECONDS} s", "fatal") from None
        if error := _decode(greeting).error if greeting else f"Python {worker.ending()}":
            hint = "\nIf your application has its own environment, set `interpreter:` in _suite.yaml."
            raise CallError(f"cannot load {self._target}: {error}{hint if 'No module' in error else ''}", "fatal")
        return worker

    async def _send(self, worker: Child, request: Request) -> Reply:
        try:
            line = await worker.ask(encode(request.input) + b"\n")
            if not line:
                raise CallError(f"the Python process {worker.ending()}")
        except BaseException:
            await worker.end()
            self._workers.discard(worker)
            raise
        self._idle.put_nowait(worker)
        message = _decode(line)
        if message.error:
            raise CallError(message.error)
        return Reply(message.output, latency_ms=message.ms)

    async def close(self) -> None:
        if self._first:
            self._first.cancel()
            await asyncio.gather(self._first, return_exceptions=True)
        await asyncio.gather(*(worker.end(patience=0.5) for worker in self._workers))
