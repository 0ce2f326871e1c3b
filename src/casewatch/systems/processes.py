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
from casewatch.core.project import Project
from casewatch.core.redaction import redact
from casewatch.core.settings import System
from casewatch.core.values import Json, as_text
from casewatch.core.variables import fill_credentials
from casewatch.systems import CallError

_LOG_BYTES = 8192
_STDERR_KEPT = 2 * _LOG_BYTES  # so that a secret is whole when it is looked for
_LINGER_SECONDS = 0.25  # for a child, such as `tee`, to pass on the last of a command's output


def fill_env(settings: System, project: Project) -> dict[str, str]:
    """The application's environment."""
    return project.env | {name: fill_credentials(as_text(value), project.env) for name, value in settings.env.items()}


def env_identity(settings: System) -> list[Json]:
    """What `env` adds to an identity: nothing where it is empty."""
    return [{name: as_text(value) for name, value in sorted(settings.env.items())}] if settings.env else []


class Child(asyncio.SubprocessProtocol):
    """Gathers stdout until the process ends or, with `by_line`, until a line ends."""

    pid: int
    stdin: asyncio.WriteTransport

    def __init__(self, by_line: bool) -> None:
        self._by_line = by_line
        self._stdout, self._stderr = bytearray(), bytearray()
        self._loop = asyncio.get_running_loop()
        self._exited: asyncio.Future[int] = self._loop.create_future()
        self._pipes: dict[int, asyncio.BaseTransport] = {}  # stdout and stderr
        self.output: asyncio.Future[bytes] = self._loop.create_future()

    @staticmethod
    async def start(
        argv: Sequence[str], cwd: Path, env: Mapping[str, str], by_line: bool = False, pass_fds: Sequence[int] = ()
    ) -> "Child":
        child = Child(by_line)
        program = cwd / argv[0] if os.path.dirname(argv[0]) else argv[0]  # Windows would not look in `cwd`
        try:
            # A session of its own keeps Ctrl-C for us, and gives the whole family one id to be killed by.
            await child._loop.subprocess_exec(
                lambda: child, program, *argv[1:], cwd=cwd, env=env, start_new_session=True, pass_fds=pass_fds
            )
        except OSError as error:
            raise CallError(f'cannot start "{argv[0]}": {error.strerror}', "fatal") from None
        except ValueError as error:  # such as a NUL in the case's id
            raise CallError(f'cannot start "{argv[0]}": {error}') from None
        except BaseException:
            if hasattr(child, "pid"):
                child._kill_family()
            raise
        return child

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self.pid = self._transport.get_pid()
        self.stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        self._pipes = {fd: pipe for fd in (1, 2) if (pipe := self._transport.get_pipe_transport(fd))}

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
        self._note_exit(self._transport.get_returncode() or 0)

    def _note_exit(self, code: int) -> None:
        self._exited.set_result(code)
        if self._by_line:
            self._kill_family()
        self._loop.call_later(_LINGER_SECONDS, self._stop_waiting)

    def _stop_waiting(self) -> None:
        """What the process left behind may hold its pipes open for ever."""
        if self.output.done():
            return
        if self._by_line or self._stdout or self.code:
            # Not at once: output that the loop has read in this turn is handed over in the next.
            self._loop.call_soon(self.connection_lost, None)
        else:  # the answer may yet come from there
            self._loop.call_later(_LINGER_SECONDS, self._stop_waiting)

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
        return self._exited.result() if self._exited.done() else None

    def read_log(self) -> str | None:
        """The last of stderr since `ask`. What was written before the reply is in the pipe by now, so none is late."""
        pipe = self._pipes.get(2)
        if sys.platform != "win32" and pipe and not pipe.is_closing():
            with contextlib.suppress(BlockingIOError):
                self.pipe_data_received(2, os.read(pipe.get_extra_info("pipe").fileno(), 65_536))
        if not self._stderr:
            return None
        return redact(self._stderr.decode(errors="replace")).encode()[-_LOG_BYTES:].decode(errors="ignore")

    def attach_log(self, error: BaseException) -> None:
        """For a CallError, or the cancellation that `call_once` turns into one."""
        vars(error)["log"] = self.read_log()

    def ending(self) -> str:
        """How the process ended, with the last of what it said."""
        code = self.code or 0
        how = f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
        said = (self.read_log() or "").strip()[-1500:]
        return f"{how}: {said}" if said else how

    def _kill_family(self) -> None:
        if sys.platform == "win32":
            if self.code is None:  # taskkill finds a family only through a living parent
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(self.pid)], capture_output=True, check=False)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def _close_pipes(self) -> None:
        self._transport.close()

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
                self._close_pipes()
