"""JavaScript's regular expressions, without flags, in Python's spelling."""

import re

from casewatch.core.redaction import excerpt
from casewatch.tools.importers.promptfoo import Gap

_PIECE = re.compile(r"(?s)\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\.|\(\?<?.?|(?:[*+?]|\{[0-9]+,?[0-9]*\})\+?|\[\^?\]?|.")
_ASCII = {"d": "0-9", "w": "A-Za-z0-9_"}  # in Python these take in every script
_OUTSIDE = {"$": r"\Z", "{": r"\{", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)"}


def literal(text: str) -> str:
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


def from_javascript(expression: str) -> str:
    pieces, in_class = [], False
    for piece in _PIECE.findall(expression):
        letter = piece[1] if len(piece) == 2 and piece[0] == "\\" else ""
        if letter.lower() in _ASCII and not (in_class and letter.isupper()):
            members = _ASCII[letter.lower()]
            pieces.append(members if in_class else f"[{'^' * letter.isupper()}{members}]")
            continue
        if (letter.isalnum() and letter not in "sSbBnrtfv") or (not in_class and _differs(piece)):
            raise Gap(f"the regex {excerpt(expression, 60)} has {piece}, which JavaScript reads differently")
        pieces.append(_OUTSIDE.get(piece, piece) if not in_class else piece if letter else piece.replace("[", r"\["))
        if not letter:
            in_class = not piece.endswith("]") if in_class else piece.startswith("[")
    return "".join(pieces)


def _differs(piece: str) -> bool:
    """Inline flags and the like, possessive repeats, and empty classes."""
    if piece.startswith("(?"):
        return not (piece in ("(?:", "(?=", "(?!") or piece.startswith("(?<"))
    return piece in ("[]", "[^]") or (len(piece) > 1 and piece[0] != "\\" and piece.endswith("+"))
