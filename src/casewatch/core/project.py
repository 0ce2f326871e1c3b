"""Where a project keeps things, and the environment that its systems see."""

import io
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from casewatch.core.errors import Problem, UsageError
from casewatch.core.files import read_text
from casewatch.core.redaction import remember_environment

_ENV_FILE = re.compile(r"\.env([._-].*)?|.*\.env|\.envrc|\.flaskenv|\.dev\.vars|\.?secrets(\.toml)?")
_SAMPLE = re.compile(r"example|sample|template|dist\b")
_NOT_SEARCHED = re.compile(r"\.(?!streamlit$).*|node_modules|__pycache__|venv|site-packages|evals|reports")
# The search is part of every command, so it is bounded. The nearest folders come first.
_MOST_FOLDERS, _MOST_ENTRIES, _MOST_BYTES = 200, 500, 2**20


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
    for path in _find_env_files(root):
        _remember_file(path)
    return Project(root, saved | dict(os.environ))


def _find_env_files(root: Path) -> Iterator[str]:
    """Files from which an application may load its own keys: in the project, and above it in its repository."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    above = [str(folder) for folder in root.parents if folder.is_relative_to(top)]
    folders = deque([str(root), *above])
    for _ in range(_MOST_FOLDERS):
        if not folders:
            return
        folder = folders.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries if folder == str(root) else islice(entries, _MOST_ENTRIES):
                if entry.is_dir(follow_symlinks=False):
                    if folder not in above and not _NOT_SEARCHED.fullmatch(entry.name):
                        folders.append(entry.path)
                elif _ENV_FILE.fullmatch(entry.name) and not _SAMPLE.search(entry.name) and entry.is_file():
                    yield entry.path


def _remember_file(path: str) -> None:
    """Only to mask its secrets: it sets no variable, and a slip in it is its own reader's affair."""
    from dotenv.parser import parse_stream

    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        for binding in parse_stream(io.StringIO(file.read(_MOST_BYTES))):
            if binding.key and binding.value:
                remember_environment({binding.key: binding.value})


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
