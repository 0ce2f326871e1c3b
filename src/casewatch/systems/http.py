"""A server that takes a request, and answers whole or as a stream."""

import re
import uuid
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import quote

from msgspec.structs import replace

from casewatch import systems
from casewatch.core.model import Reply, Request
from casewatch.core.project import Project
from casewatch.core.redaction import excerpt
from casewatch.core.settings import System
from casewatch.core.values import Json, map_leaves
from casewatch.core.variables import fill_credentials
from casewatch.formats.json_text import decode_reply, mend_escapes, parse_json
from casewatch.systems import CallError, Send, events, forms, joining, placeholders, tokens, web

if TYPE_CHECKING:
    from aiohttp import ClientResponse, CookieJar

_CASE = {"id": "{{id}}", "input": "{{input}}"}
_TURN = _CASE | {"session": "{{session}}", "message": "{{message}}"}


class Connection(systems.Connection):
    may_remember = True  # by a cookie, say

    def __init__(self, settings: System, project: Project) -> None:
        assert settings.http
        http = self._http = settings.http
        self._env, self._output = project.env, settings.output
        self.endpoint: str | None = web.origin(http.url)
        self.name = f"http {self.endpoint}"
        self.identity: Json = [http.url, web.public_headers(http.headers), http.body]
        if http.method != "POST" or http.form is not None:
            self.identity += [http.method, http.form]
        self._body = http.body if http.form is None else http.form
        self._has_body = http.method != "GET"
        names = placeholders.list_names([http.url, http.headers, self._body])
        self.is_stateful = "session" in names
        has_history = (self._has_body and self._body is None) or any(name.startswith("input") for name in names)
        self._needs_cookie = not (self.is_stateful or has_history)  # to tell one conversation from another
        self._token = tokens.Token(http.token_command, project) if http.token_command else None
        self._jars: dict[str, CookieJar] = {}  # by session
        self._poster: web.Poster | None = None

    def question(self, request: Request) -> Json:
        case = {"id": request.id, "input": request.input}
        return case if request.message is None else case | {"message": request.message}

    async def ready(self, session: str) -> Send:
        if not self._poster:
            self._url = fill_credentials(self._http.url, self._env)
            headers = {name.lower(): value for name, value in web.filled_headers(self._http.headers, self._env).items()}
            self._headers = tokens.add_bearer(headers, self._url, self._body) if self._token else headers
            self._template = map_leaves(
                self._body, lambda leaf: fill_credentials(leaf, self._env) if isinstance(leaf, str) else leaf
            )
            self._poster = web.Poster(self._url)
        if self._token:
            await self._token.get()
        return self._send

    async def _send(self, request: Request) -> Reply:
        attempt = partial(self._exchange, request)
        response = await (self._token.send(attempt) if self._token else attempt(""))
        if not 200 <= response.status < 300:
            hint = tokens.HINT if self._token and response.status == 401 else ""
            raise web.status_error(response, str(self.endpoint), hint)
        reply = self._read(response)
        return replace(reply, latency_ms=response.took_ms) if self._token else reply  # less the wait for a token

    async def _exchange(self, request: Request, token: str) -> web.Response:
        assert self._poster
        values = {
            "id": request.id,
            "input": request.input,
            "message": request.input if request.message is None else request.message,
            "session": request.session or uuid.uuid4().hex,
            "token": token,
        }
        url = placeholders.fill_text(self._url, values, partial(quote, safe=""))
        if _count_dot_segments(url) > _count_dot_segments(self._url):
            raise CallError('a placeholder in the path of `url` cannot be "." or "..", which would lead elsewhere')
        headers, body = placeholders.fill_headers(self._headers, values), b""
        headers["x-casewatch-case"] = quote(request.id, safe="/ :@+,=()[]#")
        if self._has_body:
            template = (_CASE if request.message is None else _TURN) if self._template is None else self._template
            usual = "application/json" if self._http.form is None else forms.URL_ENCODED
            body, headers["content-type"] = forms.encode_body(template, values, headers.get("content-type", usual))
        if cookies := self._list_cookies(request, url):
            headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), *cookies]))
        clock = web.Clock()
        async with self._poster.open(self._http.method, url, headers, body) as response:
            self._keep_cookies(request, response)
            return await web.read_whole(response, clock)

    def _list_cookies(self, request: Request, url: str) -> list[str]:
        if request.message is None or request.session not in self._jars:
            return []
        from yarl import URL

        cookies = self._jars[request.session].filter_cookies(URL(url))
        return [f"{name}={cookie.coded_value}" for name, cookie in cookies.items()]

    def _keep_cookies(self, request: Request, response: "ClientResponse") -> None:
        if request.message is None or not request.session or not response.cookies:
            return
        from aiohttp import CookieJar

        if request.session not in self._jars:
            # As in a browser, an address may have cookies, and loopback counts as secure.
            secure = [response.url.origin()] if web.is_loopback(self._url) else []
            self._jars[request.session] = CookieJar(unsafe=True, quote_cookie=False, treat_as_secure_origin=secure)
        self._jars[request.session].update_cookies(response.cookies, response.url)

    def can_continue(self, session: str) -> bool:
        return not self._needs_cookie or session in self._jars

    async def end_session(self, session: str) -> None:
        self._jars.pop(session, None)

    def _read(self, response: web.Response) -> Reply:
        try:
            text = decode_reply(response.body).strip()
        except UnicodeDecodeError:
            raise CallError(f"the reply is not UTF-8 text: {excerpt(response.text, 300)}") from None
        if web.PAGE.match(text):
            raise CallError(f"the reply is a web page, not an answer: {excerpt(text, 300)}")
        if (stream := events.read_events(response)) is not None:
            return joining.join_events(stream, self._output)
        claims_json = "json" in response.headers.get("content-type", "").lower()
        if not claims_json and not text.startswith("{"):
            if not text or "content-length" in response.headers:
                return Reply(text)
            start = len(response.body) - len(response.body.lstrip())  # bare text that came bit by bit
            return Reply(text, first_token_ms=response.find_arrival(start + 1))
        try:
            data = parse_json(mend_escapes(text))
        except ValueError:
            if claims_json or text.startswith('{"'):
                raise CallError(f"the reply is broken or cut-off JSON: {excerpt(text, 300)}") from None
            return Reply(text)
        if data is None:
            raise CallError(f"the reply holds an error, not an answer: {excerpt(text, 300)}")
        return Reply(data if isinstance(data, str) else text)

    async def close(self) -> None:
        if self._token:
            await self._token.close()
        if self._poster:
            await self._poster.close()


def _count_dot_segments(url: str) -> int:
    return len(re.findall(r"/\.\.?(?=/|$)", url.partition("?")[0]))
