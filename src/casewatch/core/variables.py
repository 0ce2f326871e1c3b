"""`${VAR}` and `${VAR:-default}` in a suite's settings.

Most are filled in on loading. Credentials wait for the first call, so that they are in no cache key and a run
that is wholly cached needs none.
"""

import re
from collections.abc import Mapping

from casewatch.core.redaction import is_credential, remember

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-((?:(?!\$\{)[^}])*))?\}")
# Wherever these are sent they are no secrets, and reports would be wrong without their values.
_SETTING = re.compile(r"(.*_)?(MODEL(_NAME|_ID)?|DEPLOYMENT|LANGUAGE|LOCALE|REGION|ENV|ENVIRONMENT|VERSION|SHA|PYTHON)")


class Unset(Exception):
    def __init__(self, name: str) -> None:
        super().__init__(f"the environment variable {name} is not set, or is empty; set it, or put it in .env")


def value_of(name: str, env: Mapping[str, str], default: str | None = None) -> str:
    # A pasted key often ends in a newline, which no header can carry.
    value = env.get(name, "").strip() or default
    if value is None:
        raise Unset(name)
    return value


def fill_settings(text: str, env: Mapping[str, str], secret_from: int | None) -> str:
    """Fill in all but credentials. Values placed at or after `secret_from` are kept out of reports."""

    def fill(found: re.Match[str]) -> str:
        if is_credential(found[1]):
            return found[0]
        if secret_from is not None and found.start() >= secret_from and not _SETTING.fullmatch(found[1]):
            remember(env.get(found[1], ""))
        return value_of(found[1], env, found[2])

    return VARIABLE.sub(fill, text)


def fill_credentials(text: str, env: Mapping[str, str]) -> str:
    return VARIABLE.sub(lambda found: value_of(found[1], env, found[2]), text)
