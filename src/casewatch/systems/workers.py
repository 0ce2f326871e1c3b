"""One Python worker, as casewatch sees it: how it is started, asked and ended. Its own code is in `worker/`."""

import asyncio
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import permutations
from pathlib import Path

import msgspec

from casewatch.core import limits
from casewatch.core.model import Request
from casewatch.core.redaction import excerpt
from casewatch.core.settings import System
from casewatch.core.values import Json, encode
from casewatch.systems import CallError, Channel, OpenChannel
from casewatch.systems.forks import Forked
from casewatch.systems.hooks import add_hooks
from casewatch.systems.processes import Child

_SCRIPT = Path(__file__).with_name("worker") / "main.py"
_IMPORT_SECONDS = 300


class Message(msgspec.Struct):
    output: str = ""  # in a greeting, the function that could not be loaded
    error: str | None = None
    ms: float | None = None
    first_ms: float | None = None  # until a function first yielded some text
    leftover: str | None = None  # the variable in which the application has kept some of the input
    size: int = 0  # in a greeting: its memory, in bytes
    is_template: bool = False  # in a greeting
    takes_session: dict[str, bool] = {}  # in a greeting, by function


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
        self.greeting = Message()
        self.is_spoilt = False  # it holds something of a case, so it serves no other

    async def ask(self, request: Request) -> tuple[Message, str | None]:
        """Its reply to one trial, and what it printed. If this raises, the worker has been ended."""
        channel = self._channel
        try:
            ticket = channel.begin(request) if channel else None
            try:
                line = await self.process.ask(
                    encode((ticket, request.function, request.session, request.input)) + b"\n"
                )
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


def _find_interpreter(given: str | None, root: Path) -> str:
    """A virtual environment has its Python in another place on Windows, and one suite serves both."""
    if not given:
        return sys.executable
    others = (given.replace(old, new) for old, new in permutations(("bin/python", "Scripts/python.exe")))
    return next((name for name in (given, *others) if (root / name).exists()), given)


class Starter:
    """Forks workers from a template that has imported the application, or starts each anew where that is not safe."""

    def __init__(
        self, settings: System, others: list[str], root: Path, env: dict[str, str], open_channel: OpenChannel | None
    ) -> None:
        self._targets = list(dict.fromkeys([str(settings.python), *others]))
        self._interpreter = _find_interpreter(settings.interpreter, root)
        self._root, self._env, self._open_channel = root, env, open_channel
        self._is_first = True
        self._template: Worker | None = None
        self._control: socket.socket | None = None  # the template's; closing it ends the template and its workers
        self.can_fork = False

    async def start(self) -> Worker:
        if self._is_first and sys.platform == "linux":
            self._is_first = False
            first = await self._offer_template()
            if not first.greeting.is_template:
                return first
            self._template, self.can_fork = first, True
        if self.can_fork:
            with suppress(CallError):
                return await self._launch(self._fork)
            self.can_fork = False
        return await self._launch(self._spawn)

    async def close(self) -> None:
        if self._control:
            self._control.close()
        if self._template:
            await self._template.end()

    async def _offer_template(self) -> Worker:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.setblocking(False)
        with theirs:
            offer = None
            with suppress(OSError):
                links = {link: os.readlink(f"/proc/self/{link}") for link in ("ns/pid", f"fd/{theirs.fileno()}")}
                offer = {"fd": theirs.fileno(), "links": links}
            return await self._launch(partial(self._spawn, offer=offer))

    async def _spawn(self, gateway: str, offer: Json = None) -> Child:
        options = {"targets": self._targets, "limit": limits.REPLY_BYTES, "hooks": bool(gateway), "template": offer}
        # Unbuffered, in Python and in C, so that what a trial prints is out before its reply or its crash.
        argv = [self._interpreter, "-u", "-X", "utf8", str(_SCRIPT), encode(options).decode()]
        env = add_hooks(self._env, gateway) if gateway else self._env
        return await Child.start(argv, self._root, env, by_line=True, pass_fds=[offer["fd"]] if offer else [])

    async def _fork(self, gateway: str) -> Child:
        assert self._control
        if child := await Forked.request(self._control, gateway):
            return child
        raise CallError("the template forks no more")

    async def _launch(self, create: Callable[[str], Awaitable[Child]]) -> Worker:
        """A process with a channel of its own, once it has greeted."""
        channel = self._open_channel() if self._open_channel else None
        worker = None
        try:
            async with asyncio.timeout(_IMPORT_SECONDS):
                worker = Worker(await create(channel.url if channel else ""), channel)
                line = await worker.process.output
            worker.greeting = _read(line) if line else Message(error=f"Python {worker.process.ending()}")
            if error := worker.greeting.error:
                hint = "\nIf your application has its own environment, set `interpreter:` in _suite.yaml."
                target = worker.greeting.output or self._targets[0]
                raise CallError(f"cannot load {target}: {error}{hint if 'No module' in error else ''}")
        except BaseException as failure:
            if worker:
                await worker.end()
            elif channel:
                channel.close()
            if isinstance(failure, TimeoutError):
                raise CallError(f"importing {self._targets[0]} took over {_IMPORT_SECONDS} s") from None
            raise
        return worker
