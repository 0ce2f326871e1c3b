"""A credential that expires: `token_command` gives it, and gives another after a 401."""

import asyncio
from collections.abc import Awaitable, Callable

from casewatch.core.project import Project
from casewatch.core.redaction import MASK, remember
from casewatch.core.values import Json
from casewatch.core.variables import Unset
from casewatch.systems import CallError, placeholders, web
from casewatch.systems.command import arguments, resolve_words
from casewatch.systems.processes import Child

HINT = "; a new token from `token_command` was refused too"
_SECONDS = 60


def add_bearer(headers: dict[str, str], *elsewhere: Json) -> dict[str, str]:
    """The token goes in the usual header, unless the suite gives it a place."""
    placed = "token" in placeholders.list_names([headers, *elsewhere])
    return headers if placed else headers | {"authorization": "Bearer {{token}}"}


class Token:
    def __init__(self, command: list[Json] | str, project: Project) -> None:
        self._words, self._project = arguments(command), project
        self._latest: asyncio.Task[str] | None = None  # calls share one run of the command, and its failure too

    async def get(self) -> str:
        self._latest = self._latest or asyncio.create_task(self._run())
        return await asyncio.shield(self._latest)

    async def send(self, attempt: Callable[[str], Awaitable[web.Response]]) -> web.Response:
        """Makes a request with the token, and once more with a new one if that is refused."""
        used = self._latest
        response = await attempt(await self.get())
        if response.status != 401:
            return response
        if self._latest is used:  # or else another call has asked for a new one already
            self._latest = None
        return await attempt(await self.get())

    async def _run(self) -> str:
        root, env = self._project
        try:
            child = await Child.start(resolve_words(self._words, env, env.get("PATH")), root, env)
        except (CallError, Unset) as error:
            raise _failure(f"failed: {error}") from None
        try:
            child.stdin.close()
            async with asyncio.timeout(_SECONDS):
                token = (await child.output).decode("utf-8-sig", "replace").strip()
        except TimeoutError:
            raise _failure(f"gave no token within {_SECONDS} s") from None
        except CallError:
            raise _failure("printed far more than a token") from None
        finally:
            await child.end()
        remember(token)
        if child.code:
            how, colon, said = child.ending().partition(": ")
            for line in filter(None, map(str.strip, token.splitlines())):
                said = said.replace(line, MASK)
            raise _failure(how + colon + said)
        if not token:
            raise _failure("printed nothing; it should print the token")
        if not (token.isascii() and token.isprintable()):
            raise _failure("printed several lines, or a character that no token has; it should print only the token")
        return token

    async def close(self) -> None:
        if self._latest:
            self._latest.cancel()
            await asyncio.gather(self._latest, return_exceptions=True)


def _failure(what: str) -> CallError:
    return CallError(f"`token_command` {what}", "fatal")
