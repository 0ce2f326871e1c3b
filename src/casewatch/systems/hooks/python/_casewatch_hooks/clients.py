"""The patch for each HTTP library. Each sits just above the connection, so that an SDK still sees its own URL.

They read private attributes. All that happens before anything is changed or sent, and any exception there, be it
CannotCarry or a version that differs, leaves the request to go where it went.
"""

from __future__ import annotations

import functools
import inspect
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from .routes import add_login, find_route, join_host, make_headers
from .tls import CannotCarry, find_ca_file


def patch_httpx(httpx: Any) -> None:
    def turn(transport: Any, request: Any, owner: Any, method: str) -> tuple[Any, Any]:
        url = request.url
        host = join_host(url.scheme, url.raw_host.decode(), url.port)
        route = find_route(request.method, url.scheme, host, url.raw_path.decode(), vars(request).get("_content"))
        if not route:
            return transport, request
        pool = transport._pool
        is_mocked = not getattr(pool, method).__module__.startswith("httpcore")
        if pool._uds or is_mocked or request.extensions.get("sni_hostname"):
            raise CannotCarry
        proxy = _find_httpx_proxy(pool)
        headers = request.headers.copy()
        headers.update(make_headers(proxy, find_ca_file(pool._ssl_context) if url.scheme == "https" else None))
        if proxy or pool._local_address or not pool._http1:
            # This one keeps no connection, so it needs no closing.
            limits = httpx.Limits(max_keepalive_connections=0)
            transport = owner(verify=pool._ssl_context, trust_env=False, limits=limits)
        extensions = request.extensions
        return transport, httpx.Request(
            request.method, route, headers=headers, stream=request.stream, extensions=extensions
        )

    plain, waiting = httpx.HTTPTransport, httpx.AsyncHTTPTransport
    usual, usual_async = plain.handle_request, waiting.handle_async_request

    @functools.wraps(usual)
    def handle_request(self: Any, request: Any) -> Any:
        with suppress(Exception):
            self, request = turn(self, request, plain, "handle_request")
        return usual(self, request)

    @functools.wraps(usual_async)
    async def handle_async_request(self: Any, request: Any) -> Any:
        with suppress(Exception):
            self, request = turn(self, request, waiting, "handle_async_request")
        return await usual_async(self, request)

    plain.handle_request, waiting.handle_async_request = handle_request, handle_async_request


def _find_httpx_proxy(pool: Any) -> str | None:
    if getattr(pool, "_proxy", None) or "SOCKS" in type(pool).__name__:
        raise CannotCarry
    if "Proxy" not in type(pool).__name__:
        return None
    login = next((value.decode() for name, value in pool._proxy_headers if name.lower() == b"proxy-authorization"), "")
    url = pool._proxy_url
    scheme = url.scheme.decode()
    return add_login(f"{scheme}://{join_host(scheme, url.host.decode(), url.port)}", login)


def patch_aiohttp(aiohttp: Any) -> None:
    usual_connect, usual_send = aiohttp.BaseConnector.connect, aiohttp.ClientRequest.send

    def turn(connector: Any, request: Any) -> None:
        url = request.url
        host = join_host(url.scheme, url.raw_host, url.port)
        route = find_route(request.method, url.scheme, host, url.raw_path_qs, getattr(request.body, "_value", None))
        if not route:
            return
        # A Unix socket and a SOCKS proxy each have a connector of their own.
        if type(connector) is not aiohttp.TCPConnector or getattr(request, "server_hostname", None):
            raise CannotCarry
        ca_file = proxy = None
        if url.scheme == "https":
            context = next((one for one in (request.ssl, connector._ssl) if one not in (True, None)), None)
            ca_file = find_ca_file(context)  # which refuses False and a fingerprint too
        if request.proxy:
            login = request.proxy_auth and request.proxy_auth.encode()
            proxy = add_login(str(request.proxy), login or (request.proxy_headers or {}).get("Proxy-Authorization"))
        headers = request.headers.copy()
        headers.update(make_headers(proxy, ca_file))
        turned = type(url)(route, encoded=True)
        request._casewatch_own = (url, request.proxy, request.headers, request.request_info)
        request.url, request.proxy, request.headers = turned, None, headers

    @functools.wraps(usual_connect)
    async def connect(self: Any, req: Any, *args: Any, **options: Any) -> Any:
        with suppress(Exception):
            turn(self, req)
        return await usual_connect(self, req, *args, **options)

    @functools.wraps(usual_send)
    async def send(self: Any, *args: Any, **options: Any) -> Any:
        response = await usual_send(self, *args, **options)
        with suppress(Exception):
            self.url, self.proxy, self.headers, response._request_info = vars(self).pop("_casewatch_own")
        return response

    aiohttp.BaseConnector.connect, aiohttp.ClientRequest.send = connect, send


def patch_urllib3(urllib3: Any) -> None:
    """requests and botocore send through it."""
    usual = urllib3.HTTPConnectionPool.urlopen
    names = list(inspect.signature(usual).parameters)[3:]  # those after the method and the URL

    class GatewayPool(urllib3.HTTPConnectionPool):  # type: ignore[misc]
        urlopen = usual  # its retries are not turned again

    def turn(pool: Any, method: str, url: str, options: dict[str, Any]) -> tuple[Any, str, dict[str, Any]] | None:
        scheme, host, target = pool.scheme, join_host(pool.scheme, pool.host, pool.port), url
        if not url.startswith("/"):  # as a proxy is asked
            parts = urllib3.util.parse_url(url)
            scheme, host, target = parts.scheme, join_host(parts.scheme, parts.host, parts.port), parts.request_uri
        route = find_route(method, scheme, host, target, options.get("body"))
        if not route:
            return None
        # Unix sockets, SOCKS proxies and mocks each make their connections in their own way.
        makers = {pool._new_conn.__module__, pool.ConnectionCls.__module__}
        if not makers <= {"urllib3.connectionpool", "urllib3.connection", "botocore.awsrequest"}:
            raise CannotCarry
        proxy = pool.proxy and add_login(pool.proxy.url, _find_header(pool.proxy_headers, "proxy-authorization"))
        headers = (pool.headers if options.get("headers") is None else options["headers"]).copy()
        headers.update(make_headers(proxy, _find_urllib3_ca_file(pool) if scheme == "https" else None))
        if not _find_header(headers, "host"):
            headers["Host"] = host
        gateway = urlsplit(route)
        pools = vars(pool).setdefault("_casewatch_pools", {})
        if gateway.netloc not in pools:
            settings = {"timeout": pool.timeout, "retries": pool.retries, "maxsize": pool.pool.maxsize}
            pools[gateway.netloc] = GatewayPool(gateway.hostname, gateway.port, **settings)
        return pools[gateway.netloc], route.partition(gateway.netloc)[2], {**options, "headers": headers}

    @functools.wraps(usual)
    def urlopen(self: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        turned = None
        with suppress(Exception):
            turned = turn(self, method, url, {**dict(zip(names, args)), **options})  # noqa: B905
        if not turned:
            return usual(self, method, url, *args, **options)
        pool, target, options = turned
        response = pool.urlopen(method, target, **options)
        response._request_url = url
        return response

    urllib3.HTTPConnectionPool.urlopen = urlopen


def _find_header(headers: Any, wanted: str) -> Any:
    return next((value for name, value in headers.items() if name.lower() in (wanted, wanted.encode())), None)


def _find_urllib3_ca_file(pool: Any) -> str | None:
    is_unchecked = pool.cert_reqs in ("CERT_NONE", "NONE", 0) or pool.assert_hostname is not None
    is_private = pool.cert_file or pool.assert_fingerprint or pool.conn_kw.get("ca_cert_data")
    if is_unchecked or is_private or pool.conn_kw.get("server_hostname"):
        raise CannotCarry
    return find_ca_file(pool.conn_kw.get("ssl_context"), pool.ca_certs, pool.ca_cert_dir)
