"""A model behind an OpenAI-compatible API."""

import asyncio
import importlib
import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from casewatch import systems
from casewatch.core import limits
from casewatch.core.files import read_text
from casewatch.core.model import Reply, Request
from casewatch.core.project import Project
from casewatch.core.redaction import excerpt, remember
from casewatch.core.settings import System
from casewatch.core.values import Json, encode
from casewatch.core.variables import fill_credentials, value_of
from casewatch.formats.json_text import mend_body
from casewatch.systems import CallError, Send, tokens, web
from casewatch.systems.protocols import chat, embeddings, responses, streams
from casewatch.systems.protocols.content import FILTERED
from casewatch.systems.protocols.model import MALFORMED
from casewatch.systems.replies import optional_text, with_usage

if TYPE_CHECKING:
    from casewatch.systems.openai_client import Client

OPENAI = "https://api.openai.com/v1"
APIS = {
    "chat": ("/chat/completions", chat.build_body, chat.read_answer),
    "responses": ("/responses", responses.build_body, responses.read_answer),
    "embeddings": ("/embeddings", embeddings.build_body, embeddings.read_answer),
}
_FILTER = re.compile(r'"(content_filter|content_policy_violation|flagged_input)\\*"')
# `invalid_prompt` is also the code of a prompt that is merely malformed.
_FLAGGED = re.compile(
    r'"((cyber|bio)_policy|\w+_policy_violation|data_inspection_failed)\\*"|Content Exists Risk|PROHIBITED_CONTENT'
    r"|Invalid prompt: .{0,80}(flagged|safety)|(?s:^(?=.*invalid_prompt).*(flagged|usage polic|safety))"
)
_NO_SCHEMAS = re.compile(r"response_format|schema|text\.format|structured output|grammar", re.IGNORECASE)
_NOT_TAKEN = re.compile(r"unsupported|not (permitted|allowed|supported)|unknown|unrecognized", re.IGNORECASE)
_OF_ANY_MESSAGE = ("role", "content", "name", "tool_calls", "tool_call_id")


class Connection(systems.Connection):
    def __init__(self, settings: System, project: Project) -> None:
        assert settings.openai
        model = self._model = settings.openai
        self._env = project.env
        remember(self._env.get(model.api_key_env or "", ""))
        usual = (self._env.get("OPENAI_BASE_URL", "").strip() or OPENAI).rstrip("/")
        self._url = (model.base_url or usual).rstrip("/")
        parts = urlsplit(self._url)
        # Only these may be given OPENAI_API_KEY and the other OPENAI_ variables.
        self._trusted = self._url == usual or (
            parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")
        )
        self._prompt = None
        if model.prompt:
            self._prompt = read_text(project.root / model.prompt, model.prompt).replace("\r\n", "\n")
        self._path, self._body, self._read = APIS[model.api]
        self._schema_form = 0  # the first of `_list_forms` that the server is known to take
        self._refused_fields: set[str] = set()
        self._client: Client | None = None
        self.name = f"openai {model.model}"
        self.endpoint: str | None = web.origin(self._url)
        headers = web.public_headers(model.headers)
        params = model.params and encode(model.params).decode()  # as text, since a schema's order steers a model
        self.identity: Json = [self._url, self._path, model.model, self._prompt, params, headers]
        self._streams = model.stream and model.api != "embeddings"
        if self._streams:  # a reply that came whole has no time to its first token
            self.identity.append("stream")
        self._asks_for_usage = self._streams and model.api == "chat"
        self._token = tokens.Token(model.token_command, project) if model.token_command else None

    def question(self, request: Request) -> Json:
        return [request.input, request.schema]

    async def ready(self, session: str) -> Send:
        if not self._client:
            headers = web.filled_headers(self._model.headers, self._env)
            if self._token:
                key, headers = "", tokens.add_bearer({name.lower(): value for name, value in headers.items()})
            else:
                key = self._key(has_own=headers != web.public_headers(headers))
            url, env = fill_credentials(self._url, self._env), self._env if self._trusted else None
            # A third of a second, so only on a miss; and in a thread, or it would be latency to the calls in flight.
            module = await asyncio.to_thread(importlib.import_module, "casewatch.systems.openai_client")
            self._client = self._client or module.Client(url, key, headers, env, self._token)
        if self._token:
            await self._token.get()
        return self._send

    def _key(self, has_own: bool) -> str:
        name = self._model.api_key_env or ("OPENAI_API_KEY" if self._trusted else None)
        optional = not self._model.api_key_env and (has_own or web.is_loopback(self._url))
        key = value_of(name, self._env, "" if optional else None) if name else ""
        if not (key.isascii() and key.isprintable()):
            raise CallError(f"{name} holds a line break or another character that no key has", "fatal")
        self._key_name = name if key else None
        return key

    async def _send(self, request: Request) -> Reply:
        # Servers word a refused schema in many ways, so any bad request is tried again with less of it.
        for form, schema in list(enumerate(_list_forms(request.schema)))[self._schema_form if request.schema else 0 :]:
            response = await self._post(request, schema)
            if response.status == 200:
                self._schema_form = max(self._schema_form, form)
                reply = self._join_stream(response) if streams.is_sse(response.body) else self._reply(response)
                return replace(reply, latency_ms=response.took_ms) if self._token else reply  # less the wait for one
            if self._is_refusal(response):
                return Reply(FILTERED, input_tokens=0, output_tokens=0, cost=0.0)
            named = response.status in (404, 500, 501) and _NO_SCHEMAS.search(response.text)
            if not (named or response.status in (400, 422)):
                break
        fatal = (401, 402, 403, 404, 400) if "model_not_found" in response.text else (401, 402, 403, 404)
        raise web.status_error(response, str(self.endpoint), self._hint(response), fatal)

    async def _post(self, request: Request, schema: Json) -> web.Response:
        assert self._client
        body = {"model": self._model.model, **self._body(self._prompt, request.input, schema), **self._model.params}
        if self._streams:
            body["stream"] = True
        if asks_for_usage := self._asks_for_usage and "stream_options" not in body:
            body["stream_options"] = {"include_usage": True}
        turns = [message for message in body.get("messages", ()) if message.get("tool_calls")]
        if turns and self._refused_fields:
            body["messages"] = [_without(message, self._refused_fields) for message in body["messages"]]
        extras = {field for turn in turns for field in turn} - {*_OF_ANY_MESSAGE, *self._refused_fields}
        response = await self._client.post(self._path, encode(body))
        if asks_for_usage and response.status in (400, 422) and "stream_options" in response.text:
            self._asks_for_usage = False
            return await self._post(request, schema)
        # Some servers send their reasoning in a field that they do not take back.
        if response.status in (400, 422) and _NOT_TAKEN.search(response.text):
            refused = {field for field in extras if re.search(rf"\b{re.escape(field)}\b", response.text)}
            if refused:
                self._refused_fields |= refused
                return await self._post(request, schema)
        return response

    def _is_refusal(self, response: web.Response) -> bool:
        """The provider will not answer this prompt. A 403 for a policy may instead be about the whole account."""
        flagged = response.status in (200, 400) and _FLAGGED.search(response.text)
        filtered = response.status in (200, 400, 403) and _FILTER.search(response.text)
        return bool(flagged or filtered) and self._model.api != "embeddings"

    def _join_stream(self, response: web.Response) -> Reply:
        from casewatch.systems import event_text, events

        join = chat.join_chunks if self._model.api == "chat" else responses.join_events
        try:
            whole = encode(join(streams.read_sse(response.body)))
            chunks = events.read_sse(response)
            pieces = [(event_text.read_model_text(chunk.data), chunk.ms) for chunk in chunks]
        except CallError as error:
            if self._is_refusal(response._replace(body=str(error).encode())):
                return Reply(FILTERED, input_tokens=0, output_tokens=0, cost=0.0)
            raise
        except MALFORMED:
            raise CallError(f"{self.endpoint} did not stream as the API does: {excerpt(response.text, 400)}") from None
        reply = self._reply(response._replace(body=whole))
        return replace(reply, first_token_ms=event_text.time_first_token(pieces, reply.output))

    def _reply(self, response: web.Response) -> Reply:
        try:
            data = msgspec.json.decode(mend_body(response.body))
            if data.get("error"):
                if self._is_refusal(response._replace(body=encode(data["error"]))):
                    return with_usage(Reply(FILTERED), data.get("usage") or {"input_tokens": 0, "output_tokens": 0})
                fault = f"the reply holds an error: {web.error_text(response.text)}"
                raise CallError(fault, "busy", min(web.retry_after(response) or 0, limits.RETRY_AFTER_SECONDS))
            return self._read(data)
        except CallError as error:
            billed = Reply("", model=optional_text(data.get("model")))
            error.billed = with_usage(billed, data.get("usage"), data.get("service_tier"))
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, msgspec.DecodeError):
            raise CallError(f"{self.endpoint} did not reply as the API does: {excerpt(response.text, 400)}") from None

    def _hint(self, response: web.Response) -> str:
        if response.status in (401, 403):
            if self._token:
                return tokens.HINT if response.status == 401 else "; check what the token of `token_command` allows"
            if self._key_name:
                return f"; check the key in {self._key_name}"
            return "; no key was sent, so name its variable with `api_key_env` in _suite.yaml"
        if response.status == 404:
            return f'; check `model` ("{self._model.model}") and `base_url`, which often ends in /v1'
        named = [name for name in self._model.params if name in response.text] if response.status < 429 else []
        return f"; change or remove `params.{named[0]}` in _suite.yaml" if named else ""

    async def close(self) -> None:
        if self._token:
            await self._token.close()
        if self._client:
            await self._client.close()


def _list_forms(schema: Json) -> list[Json]:
    """Whole; then without the lengths of arrays, which Anthropic refuses; then none, as the prompt describes it too."""
    return [schema, _without_lengths(schema), None] if schema else [None]


def _without_lengths(schema: Json) -> Json:
    if not isinstance(schema, dict):
        return schema
    return {key: _without_lengths(item) for key, item in _without(schema, {"minItems", "maxItems"}).items()}


def _without(mapping: dict[str, Json], keys: set[str]) -> dict[str, Json]:
    return {key: item for key, item in mapping.items() if key not in keys}
