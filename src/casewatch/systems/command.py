"""A program, started once for each call."""

import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from contextlib import closing

from msgspec.structs import replace

from casewatch import systems
from casewatch.core.model import Reply, Request
from casewatch.core.project import Project
from casewatch.core.redaction import excerpt
from casewatch.core.settings import System
from casewatch.core.values import Json, as_text, encode
from casewatch.core.variables import fill_credentials
from casewatch.formats.json_text import decode_reply
from casewatch.systems import CallError, OpenChannel, Send
from casewatch.systems.hooks import add_hooks
from casewatch.systems.processes import Child, env_identity, fill_env

_SESSION = re.compile(r"\{\{\s*session\s*\}\}")


def arguments(command: list[Json] | str) -> list[str]:
    """A command written as one line is split into words. No shell ever sees it."""
    return shlex.split(command) if isinstance(command, str) else [as_text(word) for word in command]


def resolve_words(words: list[str], env: Mapping[str, str], search_path: str | None) -> list[str]:
    """With credentials filled in, and the program found."""
    program, *rest = (fill_credentials(word, env) for word in words)
    found = None if "/" in program else shutil.which(program, path=search_path)
    if not found and program in ("python", "python3"):  # most machines have only one of the two names
        found = sys.executable
    return [found or program, *rest]


def _decode(printed: bytes) -> str:
    try:
        return decode_reply(printed).rstrip("\r\n")
    except UnicodeDecodeError:
        raise CallError(f"the command did not print UTF-8: {excerpt(printed.decode(errors='replace'))}") from None


class Connection(systems.Connection):
    endpoint: str | None = None

    def __init__(self, settings: System, project: Project, open_channel: OpenChannel | None = None) -> None:
        assert settings.command
        self._words, self._project, self._stdin = arguments(settings.command), project, settings.stdin
        self._settings, self._open_channel = settings, open_channel
        self._argv: list[str] = []
        self._env: dict[str, str] = {}
        self.is_stateful = any(map(_SESSION.search, self._words))
        self.name = f"command {shlex.join(self._words)}"
        self.identity: Json = [self._words, settings.stdin, *env_identity(settings)]

    def question(self, request: Request) -> Json:
        return {"id": request.id, "input": request.input}

    async def ready(self, session: str) -> Send:
        if not self._argv:
            self._env = fill_env(self._settings, self._project)
            self._argv = resolve_words(self._words, self._project.env, self._env.get("PATH"))
        return self._send

    async def _send(self, request: Request) -> Reply:
        env = {"PYTHONUTF8": "1", **self._env, "CASEWATCH_CASE": request.id}
        if not self._open_channel:
            return await self._run(request, env)
        with closing(self._open_channel()) as channel:
            channel.begin(request)
            try:
                return await self._run(request, add_hooks(env, channel.url))
            finally:
                channel.end()

    async def _run(self, request: Request, env: dict[str, str]) -> Reply:
        if self.is_stateful and request.message is not None:
            request = replace(request, input=request.message)
        argv = [_SESSION.sub(request.session, word) for word in self._argv] if self.is_stateful else self._argv
        sent = as_text(request.input).encode() if self._stdin == "text" else encode(self.question(request)) + b"\n"
        child = await Child.start(argv, self._project.root, env)
        try:
            child.stdin.write(sent)
            child.stdin.close()
            printed = await child.output
            if child.code:
                raise CallError(f"the command {child.ending()}")
            return Reply(_decode(printed), log=child.read_log())
        except BaseException as error:
            child.attach_log(error)
            raise
        finally:
            await child.end()
