"""Which requests go to the gateway, at what address, and with what headers."""

from __future__ import annotations

import base64
import json
import os
import re
from urllib.parse import quote, urlsplit

from .tickets import ticket

with open(os.path.join(os.path.dirname(__file__), "..", "..", "model_paths.json"), encoding="utf-8") as _file:
    _PATHS = json.load(_file)
_IS_CALL, _NAMES_MODEL = re.compile(_PATHS["is_call"]), re.compile(_PATHS["names_model"])
_USUAL_PORTS = {"http": 80, "https": 443}


def join_host(scheme: str, host: str, port: int | None) -> str:
    """As the Host header has it."""
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    return host if port in (None, _USUAL_PORTS[scheme]) else f"{host}:{port}"


def find_route(method: str, scheme: str, host: str, target: str, body: object) -> str | None:
    """The URL at the gateway, for a model request or one that is already addressed to it."""
    gateway = os.environ.get("CASEWATCH_GATEWAY")  # read each time, since a forked worker gets its own
    if not gateway:
        return None
    if (url := f"{scheme}://{host}{target}").startswith(f"{gateway}/"):
        return url
    path = target.partition("?")[0]
    if method.upper() == "POST" and _IS_CALL.search(path) and (_NAMES_MODEL.search(path) or _names_model(body)):
        return f"{gateway}/{scheme}/{host}{target}"
    return None


def _names_model(body: object) -> bool:
    try:
        data = json.loads(body) if isinstance(body, (bytes, bytearray, str)) else None
    except ValueError:
        return False
    return isinstance(data, dict) and isinstance(data.get("model"), str)


def add_login(proxy: str, authorization: str | None) -> str:
    """A proxy's URL with its user and password, which libraries keep apart as a header."""
    if not authorization:
        return proxy
    scheme, _, encoded = authorization.partition(" ")
    if scheme.lower() != "basic":
        raise ValueError("a URL cannot hold this login")
    user, _, password = base64.b64decode(encoded).partition(b":")
    parts = urlsplit(proxy)
    return f"{parts.scheme}://{quote(user, safe='')}:{quote(password, safe='')}@{parts.netloc.rpartition('@')[2]}"


def make_headers(proxy: str | None, ca_file: str | None) -> dict[str, str]:
    values = {"ticket": ticket.get(), "proxy": proxy, "ca": ca_file and quote(os.fsencode(ca_file))}
    return {f"x-casewatch-{name}": value for name, value in values.items() if value}
