"""One request, and what its status means. The `http` and `openai` kinds and the gateway all send through here."""

import asyncio
import ipaddress
import os
import re
import sys
import time
from bisect import bisect_left
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from casewatch.core import limits
from casewatch.core.redaction import excerpt, is_credential, remember, remember_url
from casewatch.core.values import as_text
from casewatch.core.variables import fill_credentials
from casewatch.systems import CallError, Fault

if TYPE_CHECKING:
    from ssl import SSLContext

    from aiohttp import ClientResponse

STATUS_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry", "location")  # all that `status_error` reads
PAGE = re.compile(r"\s*<(!doctype html|html|head|body)\b", re.IGNORECASE)
_SPENT = re.compile(
    "insufficient_quota|credit_balance_exhausted|billing_not_active|spend_limit_exceeded|usage_limit_exceeded"
    "|credit balance is too low|API_KEY_INVALID|API key not valid"  # Anthropic and Gemini say these with a 400
)
# Gemini's, in the body. The quotes are escaped where OpenRouter passes it on.
_RETRY_DELAY = re.compile(r'retryDelay\\*"\s*:\s*\\*"([0-9]{1,9}(?:\.[0-9]+)?)s')
_DAILY_QUOTA = re.compile(r'"quotaId"\s*:\s*"\w*PerDay')
_LAST_EVENT = re.compile(rb"(?m)^(data: ?\[DONE\]|event: ?(done|end|error)(\r?\ndata:.*+)*+)\s++(:.*+\s*+)*+\Z")
_LINGER_SECONDS = 2  # after a stream's last event: a server may still be saving the turn, or may never hang up


class Clock:
    """Made just before a request is sent."""

    def __init__(self) -> None:
        self._started = time.perf_counter()

    def read_ms(self) -> float:
        return round((time.perf_counter() - self._started) * 1000, 1)


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    arrivals: Sequence[tuple[int, float]] = ()  # how many bytes had come, by how many milliseconds after sending

    @property
    def took_ms(self) -> float | None:
        return self.find_arrival(len(self.body))

    def find_arrival(self, size: int) -> float | None:
        """When the first `size` bytes had come."""
        index = bisect_left(self.arrivals, (size, 0))
        return self.arrivals[index][1] if index < len(self.arrivals) else None

    @property
    def text(self) -> str:
        return self.body.decode("utf-8-sig", "replace")


def origin(url: str) -> str:
    """The part of a URL that is safe to show."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def public_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not is_credential(name)}


def filled_headers(headers: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    filled = {name: fill_credentials(value, env).strip() for name, value in headers.items()}
    for name, value in filled.items():
        if is_credential(name):
            remember(value.rpartition(" ")[2])
        if not value.isprintable():
            raise CallError(f"the header {name} holds a line break or another control character", "fatal")
    return filled


def _openssl_has_the_systems_authorities() -> bool:
    import ssl

    paths = ssl.get_default_verify_paths()
    with suppress(OSError):
        return sys.platform not in ("darwin", "win32") and bool(
            paths.cafile or (paths.capath and os.listdir(paths.capath))
        )
    return False


def _make_tls_context(authorities: Sequence[str]) -> "SSLContext | None":
    """None stands for aiohttp's own, which is made already."""
    import ssl

    # On Linux truststore would find the same certificates, and read them again for each connection.
    if _openssl_has_the_systems_authorities():
        if not authorities:
            return None
        context = ssl.create_default_context()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if "SSL_CERT_FILE" in os.environ or "SSL_CERT_DIR" in os.environ:  # which the system's own store ignores
            context.set_default_verify_paths()
    for file in authorities:
        with suppress(OSError):  # it may be meant for another program; a certificate that it lacks is then named
            context.load_verify_locations(file)
    return context


class Poster:
    """Posts to one origin. Redirects are not followed, since they would carry the headers elsewhere."""

    def __init__(self, url: str, proxy: str | None = None, authorities: Sequence[str] = ()) -> None:
        """`proxy` takes the place of the environment's, and `authorities` are further files of certificates."""
        import urllib.request

        import aiohttp

        remember_url(url)
        self.origin = origin(url)
        parts = urlsplit(self.origin)
        direct = is_loopback(url) or urllib.request.proxy_bypass(parts.netloc)
        proxies = {} if direct else urllib.request.getproxies()
        proxy = (proxies.get(parts.scheme) or proxies.get("all")) if proxy is None else proxy  # "" is for none
        if proxy:
            proxy = proxy if "://" in proxy else f"http://{proxy}"
            remember_url(proxy)
        self._route = f"{self.origin} through the proxy {origin(proxy)}" if proxy else self.origin
        trusted = _make_tls_context(authorities) if parts.scheme == "https" else None
        self._session: aiohttp.ClientSession = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trusted or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=5),
            proxy=proxy,
        )

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        clock = Clock()
        async with self.open("POST", url, headers, body) as response:
            return await read_whole(response, clock)

    @asynccontextmanager
    async def open(self, method: str, url: Any, headers: Any, body: bytes) -> AsyncIterator["ClientResponse"]:
        """The reply, with its body still to read. A fault in the connection is raised as a CallError."""
        import aiohttp

        try:
            async with self._session.request(
                method, url, headers=headers, data=body or None, allow_redirects=False
            ) as response:
                yield response
        except aiohttp.ClientConnectorCertificateError as error:
            hint = "if your own authority signed it, set SSL_CERT_FILE"
            raise CallError(f"cannot trust {self._route}: {error.certificate_error}; {hint}", "fatal") from None
        except aiohttp.ClientHttpProxyError as error:
            raise CallError(f"cannot reach {self._route}: it answered HTTP {error.status}", "unreachable") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = getattr(error, "os_error", "no connection within 5 s")
            cause = "nothing listens there" if isinstance(cause, ConnectionRefusedError) else cause
            raise CallError(f"cannot reach {self._route}: {cause}", "unreachable") from None
        except ValueError as error:
            raise CallError(f"cannot make a request to {self.origin}: {error}", "fatal") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = getattr(error, "message", error)
            raise CallError(f"the connection to {self._route} broke: {cause}", "busy") from None

    async def close(self) -> None:
        await self._session.close()


async def read_whole(response: "ClientResponse", clock: Clock) -> Response:
    received = bytearray()
    arrivals: list[tuple[int, float]] = []
    is_sse = response.content_type == "text/event-stream"
    try:
        async with asyncio.timeout(None) as linger:
            while chunk := await response.content.readany():
                received += chunk
                if len(received) > limits.REPLY_BYTES:
                    raise CallError(f"the reply is over the limit of {limits.REPLY_BYTES // limits.MIB} MiB")
                now = clock.read_ms()
                if arrivals and now - arrivals[-1][1] < 1:  # which keeps the list short
                    now = arrivals.pop()[1]
                arrivals.append((len(received), now))
                if not (is_sse and _LAST_EVENT.search(received, len(received) - 1024)):
                    linger.reschedule(None)
                elif not linger.when():
                    linger.reschedule(asyncio.get_running_loop().time() + _LINGER_SECONDS)
    except TimeoutError:
        if not linger.expired():
            raise
    return Response(response.status, response.headers, bytes(received), arrivals)


def status_error(response: Response, place: str, hint: str = "", fatal: tuple[int, ...] = (401, 402)) -> CallError:
    status, wait = response.status, retry_after(response)
    fault: Fault = "answer"
    if status in fatal or (status >= 400 and (_SPENT.search(response.text) or _DAILY_QUOTA.search(response.text))):
        fault = "fatal"
    elif response.headers.get("x-should-retry") == "false" or (status == 429 and "Request too large" in response.text):
        fault = "answer"
    elif status == 429:
        fault = "throttled"
    elif status in (408, 409) or status >= 500:
        fault = "busy"
    elif 300 <= status < 400:
        fault, hint = "fatal", f"; it redirects to {response.headers.get('location')}, so set that as the URL"
    if wait and wait > limits.RETRY_AFTER_SECONDS and fault in ("throttled", "busy"):
        fault, hint = "fatal", f"; it asks to wait {wait:.0f} s, past the limit of {limits.RETRY_AFTER_SECONDS} s"
    return CallError(f"{place} answered HTTP {status}: {error_text(response.text)}{hint}", fault, wait)


def error_text(body: str) -> str:
    """A server's own words, from the usual wrappings. Gemini's is a list."""
    from casewatch.formats.json_text import parse_json

    try:
        data = parse_json(body)
        error = (data[0] if isinstance(data, list) else data)["error"]
        code = error.get("code") or error.get("type")
        text = excerpt(error["message"], 400) + (f" ({code})" if isinstance(code, str) else "")
        match error.get("metadata"):
            case {"raw": raw} if raw:  # OpenRouter's own message is only "Provider returned error"
                return f"{text}: {error_text(as_text(raw))}"
        return text
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return excerpt(body.strip(), 400)


def retry_after(response: Response) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    headers = response.headers
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", headers.get(name, "")):
            return float(headers[name]) * seconds
    if delay := _RETRY_DELAY.search(response.text):
        return float(delay[1])
    date = parsedate_tz(headers.get("retry-after"))
    return max(mktime_tz(date) - time.time(), 0) if date and date[0] <= 9999 else None
