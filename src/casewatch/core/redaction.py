"""Secrets, known by value, and their removal from whatever is kept or shown.

The set belongs to the process: a value that was a secret for one run is a secret for the next.
"""

import re
from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import quote, unquote, urlsplit

import msgspec

from casewatch.core.values import Json, as_text, digest, encode

T = TypeVar("T")

MASK = "[redacted]"
SHORTEST = 8  # below this, a value would match ordinary words
_CREDENTIAL = re.compile(
    r"(?i)(^|[_-])((API)?KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|AUTH(ORIZATION)?|COOKIE|PAT)"
    r"([_-](\d+|ID|PROD|DEV|TEST|STAGING))?$|(^|_)(API_KEY|SECRET|PASSWORD)_|PASSWORD$|_PWD$"
)
# What test databases and local servers are given. They guard nothing, and answers use some of these words.
_STAND_INS = frozenset(("password", "postgres", "changeme", "not-needed", "placeholder", "disabled", "required"))
_SEALED = re.compile(rb"\x00([0-9a-f]{16})\x00")
# Each way in which a secret may be written, with that as it stands in JSON. The longest come first, so that no secret
# is cut by one that it contains.
_spellings: dict[str, bytes] = {}


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


def remember(secret: str) -> None:
    global _spellings
    secret = secret.strip()
    if len(secret) >= SHORTEST and secret not in _spellings and secret.lower() not in _STAND_INS:
        escaped = encode(secret)[1:-1].decode()
        forms = {secret, escaped, escaped.replace("/", r"\/"), quote(secret, safe=""), unquote(secret)}
        _spellings = {form: encode(form)[1:-1] for form in sorted({*_spellings, *forms}, key=len, reverse=True)}


def remember_url(url: str) -> None:
    """A URL's password, and the values of its parameters that are named like credentials."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return
    user = parts.username or ""
    remember(parts.password or (user if len(user) >= 20 else ""))  # a token may stand alone before the @
    for name, _, value in (pair.partition("=") for pair in parts.query.split("&")):
        if is_credential(name) or name in ("code", "sig"):
            remember(value)


def remember_environment(env: Mapping[str, str]) -> None:
    for name, value in env.items():
        if value.isprintable() or value.isascii():
            if is_credential(name):
                remember(value)
            elif "://" in value:
                remember_url(value)


def redact(text: str) -> str:
    for secret in _spellings:
        text = text.replace(secret, MASK)
    return text


def redacted(value: T, keep: tuple[str, ...] = ()) -> T:
    """A value or a struct without secrets, at any depth. `keep` names fields that must stay as they are."""
    if not _spellings:
        return value
    data = encode(value)
    if not any(map(data.__contains__, _spellings.values())):
        return value
    return _without_secrets(value, keep)  # type: ignore[no-any-return]


def _without_secrets(value: Json, keep: tuple[str, ...]) -> Json:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, msgspec.Struct):
        names = (name for name in value.__struct_fields__ if name not in keep)
        return msgspec.structs.replace(value, **{name: _without_secrets(getattr(value, name), keep) for name in names})
    if isinstance(value, dict):
        return {redact(key): _without_secrets(item, keep) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_without_secrets(item, keep) for item in value)
    return value


def excerpt(value: Json, width: int = 120) -> str:
    """A value in short, for a message. Secrets go first, since half of one would not be found later."""
    text = redact(as_text(value))
    text = text if len(text) <= width else text[: width - 3] + "..."
    return encode(text).decode() if isinstance(value, str) else text


def seal(document: bytes) -> bytes:
    """JSON with a marker for each secret. Only a process that knows the secrets can put them back."""
    for secret, spelt in _spellings.items():
        if spelt in document:
            document = document.replace(spelt, b"\0%s\0" % digest(secret).encode())
    return document


def unseal(document: bytes) -> bytes | None:
    if b"\0" not in document:
        return document
    known = {digest(secret).encode(): spelt for secret, spelt in _spellings.items()}
    try:
        return _SEALED.sub(lambda marker: known[marker[1]], document)
    except KeyError:
        return None
