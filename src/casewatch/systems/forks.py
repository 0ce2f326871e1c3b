"""A worker that was forked from a template, and so is not our own child. `worker/` has the template's side."""

import asyncio
import contextlib
import os
import signal
import socket

from casewatch.systems.processes import Child


class _Pipe(asyncio.Protocol):
    def __init__(self, child: "Forked", fd: int) -> None:
        self._child, self._fd = child, fd

    def data_received(self, data: bytes) -> None:
        self._child.pipe_data_received(self._fd, data)


class Forked(Child):
    def __init__(self) -> None:
        super().__init__(by_line=True)
        self._transports: list[asyncio.BaseTransport] = []
        self._watch: asyncio.Task[None] | None = None

    @staticmethod
    async def request(template: socket.socket, gateway: str) -> "Forked | None":
        """None if the template declines, or has gone."""
        child, loop, status = Forked(), asyncio.get_running_loop(), asyncio.StreamReader()
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(child._close_pipes)
            with contextlib.ExitStack() as sent:
                readers = [None, _Pipe(child, 1), _Pipe(child, 2), asyncio.StreamReaderProtocol(status)]
                theirs = [await child._open_pipe(fd, reader, sent) for fd, reader in enumerate(readers)]
                try:
                    socket.send_fds(template, [f"{gateway}\n".encode()], theirs, socket.MSG_NOSIGNAL)
                except OSError:
                    return None
            # If we are cancelled here, the worker finds its stdin closed and leaves.
            if not (line := await status.readline()):
                return None
            on_failure.pop_all()
        child.pid = int(line)
        child._watch = loop.create_task(child._await_exit(status))
        return child

    async def _open_pipe(self, fd: int, reader: asyncio.Protocol | None, sent: contextlib.ExitStack) -> int:
        """Keeps our end, and gives the other."""
        read, write = os.pipe()
        sent.callback(os.close, write if reader else read)
        if reader:
            self._pipes[fd], _ = await self._loop.connect_read_pipe(lambda: reader, os.fdopen(read, "rb", 0))
            self._transports.append(self._pipes[fd])
            return write
        self.stdin, _ = await self._loop.connect_write_pipe(asyncio.Protocol, os.fdopen(write, "wb", 0))
        self._transports.append(self.stdin)
        return read

    async def _await_exit(self, status: asyncio.StreamReader) -> None:
        code = -signal.SIGKILL.value  # if the template goes first, that is what the worker gets from us
        try:
            code = int(await status.readline() or code)
        finally:
            self._note_exit(code)
            self._loop.call_soon(self.connection_lost, None)

    def _kill_family(self) -> None:
        if self.code is None:  # one that is very new has no session of its own yet
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, signal.SIGKILL)
        super()._kill_family()

    def _close_pipes(self) -> None:
        for transport in self._transports:
            transport.close()
