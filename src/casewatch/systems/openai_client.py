"""The openai package, on our transport. Importing this module is slow."""

from collections.abc import Mapping
from typing import Any

import httpx2
import openai

from casewatch.systems import CallError, placeholders, web
from casewatch.systems.tokens import Token

_PLAIN = {"accept": "application/json", "content-type": "application/json", "user-agent": "casewatch"}
# These describe this machine to the vendor, and merging them takes a tenth of a call's time.
_ABOUT_US = ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async", "Retry-Count")
_OMITTED: dict[str, Any] = {f"X-Stainless-{name}": openai.omit for name in (*_ABOUT_US, "Read-Timeout")}


class _Transport(httpx2.AsyncBaseTransport):
    """Sends through `web.Poster`, which bounds a reply's size and is several times quicker than httpx2's own."""

    def __init__(self, url: str, only_headers: dict[str, str] | None, token: Token | None) -> None:
        self._poster, self._only_headers, self._token = web.Poster(url), only_headers, token

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = dict(request.headers.items()) if self._only_headers is None else _PLAIN | self._only_headers

        async def attempt(token: str | None = None) -> web.Response:
            filled = placeholders.fill_headers(headers, {"token": token}) if token else headers
            return await self._poster.post(str(request.url), filled, request.content)

        reply = await (self._token.send(attempt) if self._token else attempt())
        kept = ((name, reply.headers[name]) for name in web.STATUS_HEADERS if name in reply.headers)
        encoded = [(name.encode(), value.encode(errors="replace")) for name, value in kept]
        return httpx2.Response(
            reply.status, headers=encoded, content=reply.body, extensions={"arrivals": reply.arrivals}
        )

    async def aclose(self) -> None:
        await self._poster.close()


class Client:
    def __init__(
        self, url: str, key: str, headers: dict[str, str], env: Mapping[str, str] | None, token: Token | None
    ) -> None:
        """`env` is None for a server that must not see the OPENAI_ variables, which the package sends anywhere."""
        headers = {name.lower(): value for name, value in headers.items()}
        own = ({"authorization": f"Bearer {key}"} if key else {}) | headers
        transport = _Transport(url, None if env is not None and key else own, token)
        http = httpx2.AsyncClient(transport=transport, trust_env=False)
        http.headers.clear()  # its defaults are of no use here, and slow to merge
        base, _, query = url.partition("?")
        self._base = base.rstrip("/")
        self._client = openai.AsyncOpenAI(
            api_key=key or "none",
            organization=env.get("OPENAI_ORG_ID") if env else None,
            project=env.get("OPENAI_PROJECT_ID") if env else None,
            base_url=base,
            default_query=dict(httpx2.QueryParams(query)),
            default_headers=_OMITTED | headers,
            http_client=http,
            max_retries=0,  # retries are made in one place for every kind of system
        )

    async def post(self, path: str, body: bytes) -> web.Response:
        try:
            reply = await self._client.post(self._base + path, content=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:  # a status means the same for every kind of system
            reply = error.response
        except openai.APIConnectionError as error:
            raise error.__cause__ if isinstance(error.__cause__, CallError) else error from None
        return web.Response(reply.status_code, reply.headers, reply.content, reply.extensions["arrivals"])

    async def close(self) -> None:
        await self._client.close()
