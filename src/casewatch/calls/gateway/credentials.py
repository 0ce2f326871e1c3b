"""The credentials in an application's requests, and stand-ins for them where a run has none."""

import re
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from casewatch.calls.cache import Cache
from casewatch.core.redaction import is_credential, remember
from casewatch.core.values import encode

STAND_IN = "placeholder"  # which is never taken for a secret
_AWS_KEY = re.compile(r"AWS4-\S+ Credential=([^/]+)/")


def read_credentials(*places: Mapping[str, str]) -> set[str]:
    """From headers and query parameters. Each is a known secret from now on."""
    found = set()
    for name, value in (pair for place in places for pair in place.items()):
        if is_credential(name) and "idempotency" not in name.lower():
            aws = _AWS_KEY.match(value)  # the rest is a signature, which is new each time
            found.add(aws[1] if aws else value.rpartition(" ")[2])
    for secret in found:
        remember(secret)
    return found


class KeyVariables:
    """The variables from which an application took its keys. The cache keeps their names, and never their values.

    Most SDKs do not start without a key, even if every call is cached. Setting all the usual variables would change
    what some applications do, so only those get a stand-in that this application is known to use.
    """

    def __init__(self, cache: Cache, label: str, env: Mapping[str, str]) -> None:
        self._cache, self._key, self._env = cache, f"key variables {label}", env
        self._checked: set[str] = set()
        self.names: list[str] | None = None  # None until the application is seen to call a model
        with suppress(msgspec.DecodeError):
            self.names = msgspec.json.decode(cache.get(self._key) or b"", type=list[str])
        self.missing = [name for name in self.names or () if is_credential(name) and not env.get(name, "").strip()]

    def learn(self, credentials: set[str]) -> None:
        if self.names is not None and credentials <= self._checked:
            return
        self._checked |= credentials
        names = {name for name, value in self._env.items() if value.strip() in credentials and is_credential(name)}
        if "AWS_ACCESS_KEY_ID" in names:
            names.add("AWS_SECRET_ACCESS_KEY")
        if (known := sorted({*(self.names or ()), *names} - {"AWS_SESSION_TOKEN"})) != self.names:
            self.names = known
            self._cache.put(self._key, encode(known))
