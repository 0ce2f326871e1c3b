"""Which trial a piece of work belongs to, so that a thread that outlives its case is not charged to the next."""

from __future__ import annotations

import os
from contextvars import ContextVar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ticket: ContextVar[str | None] = ContextVar("casewatch_ticket", default=None)

if hasattr(os, "register_at_fork"):  # a pool of processes may go on to serve later trials
    os.register_at_fork(after_in_child=lambda: ticket.set(None))


def _carry(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only the ticket is carried: the application's own context variables behave as they do without us."""
    held = ticket.get()

    def run(*args: Any, **options: Any) -> Any:
        token = ticket.set(held)
        try:
            return function(*args, **options)
        finally:
            ticket.reset(token)

    return run


def patch_threading(threading: Any) -> None:
    usual = threading.Thread.start

    def start(self: Any) -> Any:
        # The threads of multiprocessing's ThreadPool serve whichever trial gives them work.
        if ticket.get() and type(self).__module__ != "multiprocessing.dummy":
            self.run = _carry(self.run)
        return usual(self)

    threading.Thread.start = start


def patch_executor(module: Any) -> None:
    usual = module.ThreadPoolExecutor.submit

    def submit(self: Any, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        if not ticket.get() or type(self).__name__ == "InterpreterPoolExecutor":  # which must pickle its jobs
            return usual(self, function, *args, **options)
        job, token = _carry(function), ticket.set(None)  # the job has the ticket, and not a thread started for it
        try:
            return usual(self, job, *args, **options)
        finally:
            ticket.reset(token)

    module.ThreadPoolExecutor.submit = submit
