"""The objects with which applications and web frameworks report a failure in place of an answer."""

import re

from casewatch.core.values import Json, leaves

_ERROR_KEYS = ("error", "errors", "errormessage", "errormsg")
_ONLY_ALONE = ("detail", "exception", "traceback")  # an answer may have these too
_STATUS_KEYS = ("status", "statuscode", "code", "type", "success", "ok", "message")
_BESIDE_AN_ERROR = frozenset(
    """body details errorcode errortype id instance model msg path reason requestid retryafter stack
    stacktrace timestamp title traceid usage""".split()  # noqa: SIM905
).union(_ERROR_KEYS, _ONLY_ALONE, _STATUS_KEYS)
_NO_ERROR = ("none", "null", "no", "false", "ok", "n/a")
# All that an API gateway says, under `message`.
_GATEWAY_FAULTS = re.compile(
    r"(?i)(internal server error|bad gateway|service unavailable|gateway time-?out|endpoint request timed out"
    r"|too many requests|missing authentication token)\.?"
)


def plain_key(key: str) -> str:
    """`errorMessage` and `error_message` are one key."""
    return key.lower().replace("_", "")


def _says_something(value: Json) -> bool:
    """A number under `errors` is a count or a measure."""
    if isinstance(value, str):
        return value.strip().lower() not in ("", *_NO_ERROR)
    return value is True or (isinstance(value, dict | list) and bool(value))


def _is_bad_status(name: str, value: Json) -> bool:
    if name in ("success", "ok"):
        return value is False
    if name == "message":
        return isinstance(value, str) and bool(_GATEWAY_FAULTS.fullmatch(value))
    return 400 <= value < 600 if type(value) is int else isinstance(value, str) and value.lower() == "error"


def holds_only_failure(data: dict[str, Json]) -> bool:
    others = (value for key, value in data.items() if plain_key(key) not in _BESIDE_AN_ERROR)
    return all(leaf in (None, "", [], {}) for value in others for _, leaf in leaves(value))


def find_failure(data: dict[str, Json]) -> str | None:
    """The key by which an object reports a failure, if it does."""
    keys = {plain_key(key): key for key in data}
    if key := next((keys[name] for name in _ERROR_KEYS if name in keys and _says_something(data[keys[name]])), None):
        return key
    bad = [keys[name] for name in _STATUS_KEYS if name in keys and _is_bad_status(name, data[keys[name]])]
    # {"title": ..., "detail": ...} is a fair answer, and a problem report (RFC 9457) only with a bad status.
    if bad or "title" not in keys:
        bad[:0] = (keys[name] for name in _ONLY_ALONE if name in keys and _says_something(data[keys[name]]))
    return bad[0] if bad and holds_only_failure(data) else None


def failure_in_list(items: list[Json]) -> dict[str, Json] | None:
    """Google's APIs put an error in brackets, and a web handler returns one with its status."""
    first, *others = items
    if not isinstance(first, dict) or not holds_only_failure(first):
        return None
    is_failure = _is_bad_status("status", others[0]) if others else isinstance(first.get("error"), dict)
    return first if is_failure else None
