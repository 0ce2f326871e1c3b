"""Secrets that no variable names, such as one from a vault, known by how they look.

A secret here is a marker (a vendor's prefix, or a label) and then random text, so `sk-your-key-here` is not one.
The scanners that keep such rules take longer to load than a warm run of 1,000 cases takes in all.
"""

import re
from collections.abc import Iterator
from functools import cache

_PREFIXES = (
    r"sk[-_]|rk_live_|gsk_|csk-|xai-|hf_|r8_|pplx-|nvapi-|tvly-|pcsk_|lsv2_|AIza|ya29\.|GOCSPX-"
    r"|gh[pousr]_|github_pat_|gl(?:pat|dt|rt|cbt)-|xox[abeprs]-|xapp-|whsec_|npm_|pypi-|shp(?:at|ss)_"
)
_STARTS_A_WORD = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"  # also after an escape of JSON or a URL
_SHAPES = (
    rf"{_STARTS_A_WORD}((?:{_PREFIXES})[\w-]{{20,}}(?:\.[\w-]{{20,}})*|A[KS]IA[A-Z0-9]{{16}}\b|SG\.[\w-]{{22}}\.[\w-]{{43}})",
    rf"{_STARTS_A_WORD}(eyJ[\w-]{{10,}}\.eyJ[\w-]{{10,}}\.[\w-]{{20,}})",  # a signed JSON Web Token
    r"PRIVATE KEY-----(?:\s|\\+[nr])*+((?:[A-Za-z0-9+/=]{4,}+(?:\s|\\+[nr])*+)+)",
    r"(?:hooks\.slack\.com/[a-z]+|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/\w+)/([\w/@-]{20,})",
    r"://[\w.%-]*:([\w.%+=-]{12,})@",
    r"(?:Bearer|Basic) ([\w.+/=-]{20,})",
    r"""(?i:api[_-]?key|secret(?:[_-]?access)?(?:[_-]?key)?|account[_-]?key|(?:access|auth|refresh)[_-]?token)"""
    r"""[\\"']* ?[:=] ?[\\"']*([\w.+/=-]{20,})""",
)
_IN_A_TOKEN = bytes(120 if re.match(rb"[\w.+/=:@%-]", bytes([byte])) else 32 for byte in range(256))
_LONG_RUN = b"x" * 20
_LONGEST_RUN = 8192  # a longer one is data, such as an image
_LONGEST_LABEL = 32
_MAY_BE_RANDOM = re.compile(rb"[0-9A-Z][0-9A-Za-z]{5}")  # most paths and ids are not


def is_random(text: str) -> bool:
    """Whether it holds a long piece that is neither words nor a row of one letter."""
    return any(
        len(set(piece)) >= 6 and not piece.isdigit() and (not piece.isalpha() or has_mixed_case(piece))
        for piece in re.findall(r"[A-Za-z0-9]{12,}", text)
    )


def has_mixed_case(piece: str) -> bool:
    """As random letters have, and not as a NameInCamelCase has."""
    in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{3,}", piece)))
    return not piece.isupper() and not piece.islower() and in_words < 0.6 * len(piece)


@cache
def _pattern() -> re.Pattern[bytes]:
    return re.compile("|".join(_SHAPES).encode())


def find_secrets(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. The pattern is slow, so it is tried only around long runs that may be random."""
    runs, done, end = data.translate(_IN_A_TOKEN), 0, 0
    while (start := runs.find(_LONG_RUN, max(end, done))) >= 0:
        end = runs.find(b" ", start) % (len(data) + 1)
        if end - start > _LONGEST_RUN or not _MAY_BE_RANDOM.search(data, start, end):
            continue
        at = max(start - _LONGEST_LABEL, done)
        while found := _pattern().search(data, at, end):
            found = _pattern().match(data, found.start()) or found  # a private key goes on past the run
            span, at = found.span(found.lastindex or 0), found.end()
            secret = data[span[0] : span[1]].decode()
            if (is_random(secret) or secret.startswith(("AKIA", "ASIA"))) and "EXAMPLE" not in secret:
                done = at
                yield span
