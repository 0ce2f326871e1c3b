"""The openai package, on our transport. Importing this module is slow."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import httpx2
import openai

from casewatch.systems import web

_HARMLESS = ("accept", "content-type", "user-agent")
_parsed = cache(httpx2.URL)


class _Transport(httpx2.AsyncClient):
    """Hands the package's requests to `web.Poster`, which bounds a reply's size and is several times quicker."""

    def __init__(self, url: str, only_headers: dict[str, str] | None) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self.poster, self._only_headers = web.Poster(url), only_headers

    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        """Without the cookies, default headers and base URL of httpx2's client, which are slow to merge."""
        query = parts["params"]
        return httpx2.Request(
            method, _parsed(f"{url}?{query}" if query else url), headers=parts["headers"], content=parts["content"]
        )

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        headers = dict(request.headers.items())
        if self._only_headers is not None:
            headers = {name: headers[name] for name in _HARMLESS} | self._only_headers
        response = await self.poster.post(str(request.url), headers, request.content)
        # Statuses are judged by the caller, as for any other server, so the package always sees success.
        return httpx2.Response(200, request=request, extensions={"response": response})


class Client:
    def __init__(self, url: str, key: str, headers: dict[str, str], env: Mapping[str, str] | None) -> None:
        """`env` is None for a server that must not see the OPENAI_ variables, which the package sends anywhere."""
        headers = {name.lower(): value for name, value in headers.items()}
        own = ({"authorization": f"Bearer {key}"} if key else {}) | headers
        self._transport = _Transport(url, None if env is not None and key else own)
        base, _, query = url.partition("?")
        self._base = base.rstrip("/")
        self._client = openai.AsyncOpenAI(
            api_key=key or "none",
            organization=env.get("OPENAI_ORG_ID") if env else None,
            project=env.get("OPENAI_PROJECT_ID") if env else None,
            base_url=base,
            default_query=dict(httpx2.QueryParams(query)),
            default_headers=headers,
            http_client=self._transport,
            max_retries=0,  # retries are made in one place for every kind of system
        )

    async def post(self, path: str, body: bytes) -> web.Response:
        raw = await self._client.post(self._base + path, content=body, cast_to=httpx2.Response)
        response: web.Response = raw.extensions["response"]
        return response

    async def close(self) -> None:
        await self._transport.poster.close()
