"""A project's files, on disk or at a commit. Names are relative to the project root, with forward slashes."""

import os
import posixpath
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from casewatch import limits
from casewatch.errors import Problem, UsageError
from casewatch.formats.files import read_bytes, too_large


class Tree(Protocol):
    def names(self, folder: str) -> list[str]:
        """Every file below a folder, sorted, but for those in folders whose names start with a dot."""

    def has(self, name: str) -> bool:
        """Whether this is a file inside the project."""

    def read(self, name: str, limit: int = limits.DOCUMENT_BYTES) -> bytes: ...


class Disk:
    def __init__(self, root: Path) -> None:
        self.root, self._prefix = root, os.path.join(root, "")

    def names(self, folder: str) -> list[str]:
        return sorted(self._walk(folder, ())) if os.path.isdir(self._prefix + folder) else []

    def _walk(self, folder: str, above: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(self._prefix + folder)
        if real in above:
            raise UsageError(Problem("is a link to a folder above it", folder))
        with os.scandir(self._prefix + folder) as entries:
            for entry in entries:
                if not entry.is_dir():
                    yield f"{folder}/{entry.name}"
                elif not entry.name.startswith(".") and entry.name not in ("__pycache__", "node_modules"):
                    yield from self._walk(f"{folder}/{entry.name}", (*above, real))

    def has(self, name: str) -> bool:
        return os.path.isfile(self._prefix + name) and (self.root / name).resolve().is_relative_to(self.root)

    def read(self, name: str, limit: int = limits.DOCUMENT_BYTES) -> bytes:
        return read_bytes(self._prefix + name, name, limit)


class Commit:
    def __init__(self, root: Path, ref: str) -> None:
        self._root, self.ref = root, ref
        try:
            commit = self._git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
        except UsageError as error:
            hint = "fetch it first, since CI clones are often shallow"
            raise UsageError(f'--base: cannot read "{ref}" ({error}); {hint}') from None
        self._blobs: dict[str, tuple[str, int, bool]] = {}
        for entry in filter(None, self._git("ls-tree", "-r", "-l", "-z", commit).split(b"\0")):
            facts, _, name = os.fsdecode(entry).partition("\t")
            mode, kind, blob, size = facts.split()
            if kind == "blob":
                self._blobs[name] = blob, int(size), mode == "120000"
        self._contents: dict[str, bytes] = {}
        for name in [name for name, (_, _, link) in self._blobs.items() if link and name.startswith("evals/")]:
            self._follow(name)

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        try:
            done = subprocess.run(["git", *arguments], cwd=self._root, input=given, capture_output=True, check=False)
        except OSError as error:
            raise UsageError(f"git cannot be run: {error.strerror}") from None
        if done.returncode:
            raise UsageError(done.stderr.decode(errors="replace").strip())
        return done.stdout

    def _follow(self, link: str) -> None:
        """Put what a symbolic link points to in its place, as a checkout shows it."""
        target = posixpath.normpath(posixpath.join(posixpath.dirname(link), os.fsdecode(self.read(link))))
        del self._blobs[link]
        for name, blob in list(self._blobs.items()):
            if name == target or name.startswith(f"{target}/"):
                self._blobs[link + name.removeprefix(target)] = blob

    def names(self, folder: str) -> list[str]:
        names = sorted(
            name for name in self._blobs if name.startswith(f"{folder}/") and "/." not in posixpath.dirname(name)
        )
        self._fetch([name for name in names if self._blobs[name][1] <= limits.MIB])  # one process, not one a case
        return names

    def _fetch(self, names: list[str]) -> None:
        wanted = {blob: size for blob, size, _ in map(self._blobs.__getitem__, names) if blob not in self._contents}
        data, at = self._git("cat-file", "--batch", given="".join(f"{blob}\n" for blob in wanted).encode()), 0
        for blob, size in wanted.items():
            at = data.index(b"\n", at) + 1
            self._contents[blob] = data[at : at + size]
            at += size + 1

    def has(self, name: str) -> bool:
        return name in self._blobs

    def read(self, name: str, limit: int = limits.DOCUMENT_BYTES) -> bytes:
        if name not in self._blobs:
            raise UsageError(Problem(f"is not in {self.ref}", name))
        blob, size, _ = self._blobs[name]
        if size > limit:
            raise too_large(name, limit)
        if blob not in self._contents:
            self._fetch([name])
        return self._contents[blob]
