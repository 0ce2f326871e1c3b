"""Faults in what the user gave us. Each has a place, a cause and, where we can tell, the fix."""

from collections.abc import Iterable
from typing import NamedTuple


class Problem(NamedTuple):
    message: str
    file: str | None = None
    line: int | None = None
    code: str = ""  # set where the program must tell this problem from others

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.message}" if place else self.message


class UsageError(Exception):
    """Bad usage, configuration or input. The command line prints the problems and exits 3."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(problem) if isinstance(problem, str) else problem for problem in problems]
        super().__init__("\n".join(map(str, self.problems)))


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that was probably meant, if any is near."""
    import difflib

    known = {choice.casefold(): choice for choice in choices}
    return next((known[near] for near in difflib.get_close_matches(word.casefold(), known, n=1)), None)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or else the choices."""
    names = sorted({choice.casefold(): choice for choice in choices}.values())
    if (near := nearest(word, names)) is not None:
        return f'; did you mean "{near}"?'
    return f"; choose from {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}" if names else ""
