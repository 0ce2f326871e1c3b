"""One Python worker, as casewatch sees it: how it is started, asked and ended. Its own code is in `worker/`."""

import asyncio
import sys
from pathlib import Path

import msgspec

from casewatch.core import limits
from casewatch.core.model import Request
from casewatch.core.redaction import excerpt
from casewatch.core.settings import System
from casewatch.core.values import encode
from casewatch.systems import CallError, Channel, OpenChannel
from casewatch.systems.hooks import add_hooks
from casewatch.systems.processes import Child

_SCRIPT = Path(__file__).with_name("worker") / "main.py"
_IMPORT_SECONDS = 300


class Message(msgspec.Struct):
    output: str = ""
    error: str | None = None
    ms: float | None = None


_decode = msgspec.json.Decoder(Message).decode


def _read(line: bytes) -> Message:
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise CallError(
            f"`interpreter` printed something of its own: {excerpt(line.decode(errors='replace'))}"
        ) from None


class Worker:
    def __init__(self, process: Child, channel: Channel | None) -> None:
        self.process, self._channel = process, channel

    async def ask(self, request: Request) -> tuple[Message, str | None]:
        """Its reply to one trial, and what it printed. If this raises, the worker has been ended."""
        channel = self._channel
        try:
            ticket = channel.begin(request) if channel else None
            try:
                line = await self.process.ask(encode((ticket, request.input)) + b"\n")
            finally:
                if channel:
                    channel.end()
            if not line:
                raise CallError(f"the Python process {self.process.ending()}")
            return _read(line), self.process.read_log()
        except BaseException as error:
            self.process.attach_log(error)
            await self.end()
            raise

    async def end(self, patience: float = 0) -> None:
        try:
            await self.process.end(patience)
        finally:
            channel, self._channel = self._channel, None
            if channel:
                channel.close()


class Starter:
    def __init__(self, settings: System, root: Path, env: dict[str, str], open_channel: OpenChannel | None) -> None:
        self._target, self._interpreter = settings.python, settings.interpreter or sys.executable
        self._root, self._env, self._open_channel = root, env, open_channel

    async def start(self) -> Worker:
        channel = self._open_channel() if self._open_channel else None
        options = {"target": self._target, "limit": limits.REPLY_BYTES, "hooks": bool(channel)}
        # Unbuffered, in Python and in C, so that what a trial prints is out before its reply or its crash.
        argv = [self._interpreter, "-u", "-X", "utf8", str(_SCRIPT), encode(options).decode()]
        env = add_hooks(self._env, channel.url) if channel else self._env
        try:
            worker = Worker(await Child.start(argv, self._root, env, by_line=True), channel)
        except BaseException:
            if channel:
                channel.close()
            raise
        await self._await_greeting(worker)
        return worker

    async def _await_greeting(self, worker: Worker) -> Message:
        try:
            async with asyncio.timeout(_IMPORT_SECONDS):
                line = await worker.process.output
            greeting = _read(line) if line else Message(error=f"Python {worker.process.ending()}")
            if error := greeting.error:
                hint = "\nIf your application has its own environment, set `interpreter:` in _suite.yaml."
                raise CallError(f"cannot load {self._target}: {error}{hint if 'No module' in error else ''}")
        except BaseException as failure:
            await worker.end()
            if isinstance(failure, TimeoutError):
                raise CallError(f"importing {self._target} took over {_IMPORT_SECONDS} s") from None
            raise
        return greeting
