"""Where a project keeps things, and the environment that its systems see."""

import io
import os
from pathlib import Path
from typing import NamedTuple

from casewatch.core.errors import Problem, UsageError
from casewatch.core.files import read_text
from casewatch.core.redaction import remember_environment


class Project(NamedTuple):
    root: Path
    env: dict[str, str]  # `.env`, under the real environment

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def cache(self) -> Path:
        return self.root / os.path.expanduser(self.env.get("CASEWATCH_CACHE_DIR") or ".casewatch/cache")


def find_root(start: str | Path = ".") -> Path:
    """The nearest folder, going up, that holds `evals/`."""
    here = Path(start).resolve()
    root = next((folder for folder in (here, *here.parents) if (folder / "evals").is_dir()), None)
    if root is None:
        raise UsageError(f"no evals/ folder in {here} or above it; start one with: casewatch init")
    return root


def find_project(start: str | Path = ".") -> Project:
    root = find_root(start)
    saved = parse_dotenv(read_text(root / ".env", ".env")) if (root / ".env").is_file() else {}
    remember_environment(saved)
    remember_environment(os.environ)
    return Project(root, saved | dict(os.environ))


def parse_dotenv(text: str) -> dict[str, str]:
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    for binding in parse_stream(io.StringIO(text, newline=None)):
        if binding.error or "\0" in binding.original.string:
            raw = binding.original.string
            line = binding.original.line + raw[: len(raw) - len(raw.lstrip())].count("\n")
            raise UsageError(Problem("should read NAME=value, with any quote closed, in UTF-8", ".env", line))
    values = dotenv_values(stream=io.StringIO(text, newline=None))
    return {name: value for name, value in values.items() if value is not None}


def kit() -> Path:
    """The starter kit: inside the package once installed, and the top of the repository in a checkout."""
    package = Path(__file__).parents[1]
    return package / "_kit" if (package / "_kit").is_dir() else package.parents[1]


def make_ignored(folder: Path) -> None:
    """Create a folder that git leaves alone, whatever the project's own .gitignore says."""
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
