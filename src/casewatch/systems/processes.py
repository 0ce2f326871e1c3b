"""A child process that can be killed with all that it started, and whose output is bounded."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from casewatch.core import limits
from casewatch.core.redaction import redact
from casewatch.systems import CallError

_STDERR_KEPT = 16_384


class Child(asyncio.SubprocessProtocol):
    """Gathers stdout until it closes or, with `by_line`, until a line ends."""

    def __init__(self, by_line: bool) -> None:
        self._by_line = by_line
        self._stdout, self._stderr = bytearray(), bytearray()
        self._loop = asyncio.get_running_loop()
        self._exited: asyncio.Future[None] = self._loop.create_future()
        self.output: asyncio.Future[bytes] = self._loop.create_future()

    @classmethod
    async def start(cls, argv: Sequence[str], cwd: Path, env: Mapping[str, str], by_line: bool = False) -> "Child":
        child = cls(by_line)
        program = cwd / argv[0] if os.path.dirname(argv[0]) else argv[0]  # Windows would not look in `cwd`
        try:
            # A session of its own keeps Ctrl-C for us, and gives the whole family one id to be killed by.
            await child._loop.subprocess_exec(
                lambda: child, program, *argv[1:], cwd=cwd, env=env, start_new_session=True
            )
        except OSError as error:
            raise CallError(f'cannot start "{argv[0]}": {error.strerror}', "fatal") from None
        except ValueError as error:  # such as a NUL in the case's id
            raise CallError(f'cannot start "{argv[0]}": {error}') from None
        except BaseException:
            if hasattr(child, "_transport"):
                child._kill_family()
            raise
        return child

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self.stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
        elif not self.output.done():
            self._stdout += data
            if len(self._stdout) > limits.REPLY_BYTES:
                limit = limits.REPLY_BYTES // limits.MIB
                self.output.set_exception(CallError(f"the reply is over the limit of {limit} MiB"))
            elif self._by_line and data.endswith(b"\n"):
                self.output.set_result(bytes(self._stdout))

    def process_exited(self) -> None:
        self._exited.set_result(None)
        if self._by_line:  # what a dead worker left behind would hold its pipes open
            self._kill_family()

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.output.done():
            self.output.set_result(b"" if self._by_line else bytes(self._stdout))

    def ask(self, line: bytes) -> "asyncio.Future[bytes]":
        """The next line of stdout; empty if the process ends first."""
        self._stdout.clear()
        self._stderr.clear()
        self.output = self._loop.create_future()
        self.stdin.write(line)
        return self.output

    @property
    def code(self) -> int | None:
        return self._transport.get_returncode()

    def ending(self) -> str:
        """How the process ended, with the last of what it said."""
        code = self.code or 0
        how = f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
        said = redact(self._stderr.decode(errors="replace")).strip()[-1500:]
        return f"{how}: {said}" if said else how

    def _kill_family(self) -> None:
        pid = self._transport.get_pid()
        if sys.platform == "win32":
            if self.code is None:  # taskkill finds a family only through a living parent
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)

    async def end(self, patience: float = 0) -> None:
        """Kill the process and its children, after `patience` seconds in which it may leave by itself."""
        try:
            if patience:
                self.stdin.close()
                await asyncio.wait([self._exited], timeout=patience)
        finally:
            self._kill_family()
            try:
                await asyncio.shield(self._exited)
            finally:
                self._transport.close()
