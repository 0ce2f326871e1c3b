"""How a text changed, in a few short lines."""

import difflib
from collections.abc import Sequence

_MOST_LINES = 3  # on each side
_AROUND = 40  # characters shown beside a change
_MOST_COMPARED = 2000  # lines


def changed_lines(before: str, now: str) -> list[str]:
    """The lines that went, after "-", and those that came, after "+", each cut down to the place of its change."""
    old, new = before.splitlines(), now.splitlines()
    start = count_shared_start(old, new)
    old, new = old[start : start + _MOST_COMPARED], new[start : start + _MOST_COMPARED]
    gone: list[str] = []
    came: list[str] = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            pairs = [_focus(*pair) for pair in zip(old[a:b], new[c:d], strict=False)]
            gone += [first for first, _ in pairs] + old[a + len(pairs) : b]
            came += [second for _, second in pairs] + new[c + len(pairs) : d]
    lines = [f"{sign} {line}" for sign, side in (("-", gone), ("+", came)) for line in side[:_MOST_LINES]]
    hidden = len(gone) + len(came) - len(lines)
    return lines + [f"  and {hidden:,} more"] * bool(hidden)


def count_shared_start(old: Sequence[object], new: Sequence[object]) -> int:
    """How many items both start with."""
    return next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def count_shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    start = count_shared_start(old, new)
    return start, count_shared_start(old[start:][::-1], new[start:][::-1])


def _focus(old: str, new: str) -> tuple[str, str]:
    start, end = count_shared_ends(old, new)
    skipped, dropped = max(start - _AROUND, 0), max(end - _AROUND, 0)
    first, second = (
        "..." * bool(skipped) + line[skipped : len(line) - dropped] + "..." * bool(dropped) for line in (old, new)
    )
    return first, second
