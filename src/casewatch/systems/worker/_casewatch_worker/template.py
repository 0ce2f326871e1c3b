"""A process that has imported the application, never calls it, and forks workers from itself. For Linux.

casewatch asks for a worker on a socket, sending the worker's gateway and four pipes: its stdin, stdout and stderr, and
one on which the template writes its pid and, later, its exit code. Closing that one unwritten declines.
"""

from __future__ import annotations

import _socket
import _thread
import gc
import importlib
import os
import select
import sys
import time
import warnings
from contextlib import suppress

from .fork_safety import find_obstacle
from .loading import find_source_files, is_library

_REAP_SECONDS = 0.01
_REPORT_SECONDS = 0.05


class Template:
    def __init__(self, control: int, our_fds: list[int]) -> None:
        self._control = _socket.socket(fileno=control)
        # Libraries import much on their first call. The first worker names those modules, so that the rest share them.
        self._names, self._reporter = os.pipe()
        self._unread = b""
        self._our_fds = [*our_fds, control, self._names, self._reporter]
        self._statuses: dict[int, int] = {}  # for each worker, the pipe for its exit code
        self._has_forked = self._is_spoilt = False
        self._must_check = False

    def fork_workers(self) -> None:
        """Returns only in a new worker, whose pipes are then at 0, 1 and 2."""
        waiting = select.poll()
        waiting.register(self._names, select.POLLIN)
        waiting.register(self._control.fileno(), select.POLLIN)
        while True:
            ready = dict(waiting.poll(_REAP_SECONDS * 1000))
            self._reap()
            if self._names in ready and not ready.get(self._control.fileno(), 0) & select.POLLHUP:
                self._import_named()
            elif ready and self._fork():
                return

    def _import_named(self) -> None:
        *names, self._unread = (self._unread + os.read(self._names, 65_536)).split(b"\n")
        for name in map(bytes.decode, names):
            if name not in sys.modules and not self._is_spoilt:
                self._must_check = True
                with suppress(BaseException):
                    importlib.import_module(name)
                self._reap()

    def _fork(self) -> bool:
        message, attached, _, _ = self._control.recvmsg(4096, _socket.CMSG_SPACE(16), _socket.MSG_CMSG_CLOEXEC)
        if not message:
            self._leave()
        fds = list(memoryview(attached[0][2]).cast("i"))
        if self._must_check:
            self._must_check = False
            self._is_spoilt = bool(find_obstacle([*self._our_fds, *self._statuses.values(), *fds], self._statuses))
        pid = None
        if not self._is_spoilt:
            gc.freeze()  # or a worker's first collection would copy every page
            with warnings.catch_warnings(), suppress(OSError):
                warnings.simplefilter("ignore")  # Python warns of our own thread, which holds no lock
                pid = os.fork()
        if pid == 0:
            self._become_worker(message.decode().strip(), fds)
            return True
        if pid:
            self._has_forked, self._statuses[pid] = True, fds.pop()
            with suppress(OSError):
                os.write(self._statuses[pid], b"%d\n" % pid)
        for fd in fds:
            os.close(fd)
        return False

    def _become_worker(self, gateway: str, fds: list[int]) -> None:
        os.setsid()
        for number in range(3):
            os.dup2(fds[number], number)
        self._control.close()
        for fd in (*fds, *self._statuses.values(), self._names):
            os.close(fd)
        if gateway:
            os.environ["CASEWATCH_GATEWAY"] = gateway
        if "numpy.random" in sys.modules:  # `random` reseeds itself
            sys.modules["numpy.random"].seed()
        if self._has_forked:
            os.close(self._reporter)
        else:
            _thread.start_new_thread(_report_imports, (self._reporter, set(sys.modules), _read_surroundings()))

    def _reap(self) -> None:
        for pid in list(self._statuses):
            try:
                done, status = os.waitpid(pid, os.WNOHANG)
            except ChildProcessError:  # the application ignores SIGCHLD, so the code is lost
                done, status = pid, 0
            if done:
                with suppress(OSError), open(self._statuses.pop(pid), "wb") as pipe:
                    pipe.write(b"%d\n" % os.waitstatus_to_exitcode(status))

    def _leave(self) -> None:
        """casewatch has finished, or was killed. The application's `atexit` is for the workers to run."""
        for pid in self._statuses:
            with suppress(OSError):
                os.killpg(pid, 9)
        os._exit(0)


def _read_surroundings() -> object:
    return dict(os.environ), list(sys.path), os.getcwd()


def _report_imports(pipe: int, known: set[str], surroundings: object) -> None:
    """Stops once the application changes what a library may read at import, as `load_dotenv` in a function does."""
    count = len(known)
    with suppress(Exception):
        while True:
            time.sleep(_REPORT_SECONDS)
            if len(sys.modules) != count:
                count, files = len(sys.modules), find_source_files()
                if _read_surroundings() != surroundings:
                    return
                names = [name for name, path in files.items() if name not in known and is_library(path)]
                known.update(names)
                os.write(pipe, "".join(f"{name}\n" for name in names).encode())
