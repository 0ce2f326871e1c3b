"""The git repository around a folder, as far as `init` needs to know it."""

import re
from pathlib import Path
from typing import NamedTuple

from casewatch.core.git import ask_git


class Repository(NamedTuple):
    top: Path
    folder: str  # the project's, from the top; "." at the top
    on_gitlab: bool
    default_branch: str | None

    @property
    def job(self) -> str:
        """A name that keeps this project's checks, caches and artifacts apart from its neighbours'."""
        return "-".join(["evals", *re.findall(r"\w+", self.folder.lower())])


def find_repository(root: Path) -> Repository:
    top = Path(ask_git(root, "rev-parse", "--show-toplevel") or root).resolve()
    host = re.sub(r"^(\w+://)?([^/]*@)?|[:/].*", "", ask_git(root, "remote", "get-url", "origin"))
    on_gitlab = "gitlab" in host or ("github" not in host and (top / ".gitlab-ci.yml").exists())
    branch = ask_git(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
    return Repository(top, root.relative_to(top).as_posix(), on_gitlab, branch or None)
