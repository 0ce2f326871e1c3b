"""A quick look at a repository: it reads, and runs nothing of what it finds."""

from typing import Literal

from msgspec import Struct

Kind = Literal["readme", "manifest", "command", "model_call", "model", "prompt", "route", "feature", "fixture"]
# How `what` starts for a library in a manifest, and for a route. That of a command starts with its name.
DEPENDS_ON, POST = "depends on ", "POST "


class Observation(Struct, frozen=True):
    """A fact that anyone can check at that line."""

    kind: Kind
    file: str
    line: int
    what: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"
