"""A server that takes a POST."""

import re
from urllib.parse import quote

from casewatch import systems
from casewatch.core.model import Reply, Request
from casewatch.core.project import Project
from casewatch.core.redaction import excerpt
from casewatch.core.settings import System
from casewatch.core.values import Json, as_text, encode, map_leaves
from casewatch.core.variables import fill_credentials
from casewatch.formats.json_paths import select
from casewatch.formats.json_text import decode_reply, mend_escapes, parse_json
from casewatch.systems import CallError, Send, web

SLOT = re.compile(r"\{\{\s*((?:id|input)(?:[.\[][^\s{}]*)?)\s*\}\}")


class Connection(systems.Connection):
    def __init__(self, settings: System, project: Project) -> None:
        assert settings.http
        self._http, self._env = settings.http, project.env
        self.endpoint: str | None = web.origin(self._http.url)
        self.name = f"http {self.endpoint}"
        self.identity: Json = [self._http.url, web.public_headers(self._http.headers), self._http.body]
        self._poster: web.Poster | None = None

    def question(self, request: Request) -> Json:
        return {"id": request.id, "input": request.input}

    async def ready(self, session: str) -> Send:
        if not self._poster:
            self._url = fill_credentials(self._http.url, self._env)
            headers = web.filled_headers(self._http.headers, self._env)
            self._headers = {"content-type": "application/json"} | {k.lower(): v for k, v in headers.items()}
            self._body = map_leaves(
                self._http.body, lambda leaf: fill_credentials(leaf, self._env) if isinstance(leaf, str) else leaf
            )
            self._poster = web.Poster(self._url)
        return self._send

    async def _send(self, request: Request) -> Reply:
        assert self._poster
        case = self.question(request)
        body = case if self._body is None else map_leaves(self._body, lambda leaf: _filled(leaf, case))
        headers = self._headers | {"X-Casewatch-Case": quote(request.id, safe="/ :@+,=()[]#")}
        response = await self._poster.post(self._url, headers, encode(body))
        if not 200 <= response.status < 300:
            raise web.status_error(response, self._poster.origin)
        return Reply(self._answer(response))

    def _answer(self, response: web.Response) -> str:
        try:
            text = decode_reply(response.body).strip()
        except UnicodeDecodeError:
            raise CallError(f"the reply is not UTF-8 text: {excerpt(response.text, 300)}") from None
        if web.PAGE.match(text):
            raise CallError(f"the reply is a web page, not an answer: {excerpt(text, 300)}")
        content_type = response.headers.get("content-type", "").lower()
        if "event-stream" in content_type:  # words split between events would pass any `not_` check
            raise CallError(f"the reply is a stream of events; ask for it whole, in `body`: {excerpt(text, 300)}")
        claims_json = "json" in content_type
        if not claims_json and not text.startswith("{"):
            return text
        try:
            data = parse_json(mend_escapes(text))
        except ValueError:
            if claims_json or text.startswith('{"'):
                raise CallError(f"the reply is broken or cut-off JSON: {excerpt(text, 300)}") from None
            return text
        if data is None:
            raise CallError(f"the reply holds an error, not an answer: {excerpt(text, 300)}")
        return data if isinstance(data, str) else text

    async def close(self) -> None:
        if self._poster:
            await self._poster.close()


def _filled(leaf: Json, case: Json) -> Json:
    """A slot alone keeps its value's type. What is filled in is never looked at for further slots."""
    if not isinstance(leaf, str):
        return leaf
    try:
        if whole := SLOT.fullmatch(leaf):
            return select(case, whole[1])
        return SLOT.sub(lambda slot: as_text(select(case, slot[1])), leaf)
    except LookupError as missing:
        raise CallError(f"`body` needs {missing.args[0]}, which this case lacks") from None
