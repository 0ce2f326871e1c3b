"""A stand-in for the gateway's channels, and a way to ask a system directly."""

import asyncio
import os

from casewatch.core.model import Request
from casewatch.core.project import Project
from casewatch.core.settings import System
from casewatch.systems import CallError, call_once, connect


class Channel:
    def __init__(self, url):
        self.url, self.events = url, []

    def begin(self, request):
        self.events.append(request.id)
        return f"ticket-{request.id}"

    def end(self):
        self.events.append("end")

    def close(self):
        self.events.append("close")


class Channels(list):
    def __init__(self, server):
        self.origin = f"http://127.0.0.1:{server.server_port}"

    def open(self):
        self.append(Channel(f"{self.origin}/secret{len(self)}"))
        return self[-1]


def ask(project, inputs, channels=None, *, together=False, timeout=30, outer=None, **system):
    """A Reply or a CallError for each input. Each case's id is its number."""
    env = {"PATH": os.environ["PATH"], **(outer or {})}  # no proxy or key of this machine
    connection = connect(System(**system), Project(project.root, env), None if channels is None else channels.open)

    async def call(number, given):
        try:
            return await call_once(connection, Request(str(number), given), timeout)
        except CallError as error:
            return error

    async def call_all():
        try:
            calls = [call(number, given) for number, given in enumerate(inputs)]
            return await asyncio.gather(*calls) if together else [await one for one in calls]
        finally:
            await connection.close()

    return asyncio.run(call_all())
