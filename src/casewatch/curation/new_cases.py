"""The one way in which cases are written: the suite is loaded as it would be, and only then does a file change."""

import os
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from casewatch import limits
from casewatch.curation.case_text import case_files
from casewatch.errors import Problem, UsageError, suggest
from casewatch.formats.files import too_large, write_whole
from casewatch.loading.selection import suites_on_disk
from casewatch.loading.suites import load_suites
from casewatch.loading.tree import Disk
from casewatch.model import Suite
from casewatch.project import Project
from casewatch.redaction import excerpt
from casewatch.values import Json, digest

UNFINISHED = "unfinished"  # the tag of a draft that a person must still complete; `promote` refuses it
_KEYS = ("input", "tags", "source", "notes", "exact", "expected", "assert", "rubric", "repeat", "examples")
_UNPORTABLE = re.compile(r'[<>:"\\|?*]')


class NewCase(NamedTuple):
    name: str  # its id, and its path within the suite or within drafts/
    fields: dict[str, Json]  # as in a case file; None and an empty list of tags or checks are left out
    draft: bool = False

    def file(self, suite: str) -> str:
        return f"evals/{suite}/{'drafts/' * self.draft}{self.name}.yaml"

    def files(self, suite: str) -> dict[str, bytes]:
        check_name(self.name)
        given = {key: self.fields[key] for key in _KEYS if self.fields.get(key) is not None}
        fields = {key: value for key, value in given.items() if value or key in ("input", "exact", "expected")}
        if examples := {kind: outputs for kind, outputs in fields.pop("examples", {}).items() if outputs}:
            fields["examples"] = examples
        return case_files(self.file(suite), {"input": None} | fields)


def check_name(name: str) -> None:
    for part in name.split("/"):
        if not part or part == "..":
            fault = 'must stay inside the suite: no "..", and no leading, doubled or trailing "/"'
        elif part[0] in "._" or part == "node_modules":
            fault = "would be hidden, and never run: no part may start with _ or a dot, or be node_modules"
        elif _UNPORTABLE.search(part) or not part.isprintable() or part != part.strip() or len(part.encode()) > 200:
            fault = "is no name for a file on every system; keep it short, with letters, digits and hyphens"
        else:
            continue
        raise UsageError(f"{name[:80]!a} {fault}")


def slug(text: str, length: int = 40) -> str:
    """The first words of a text, as a name."""
    words = "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text[: length * 10]).lower()))
    return words if len(words) <= length else words[: length + 1].rpartition("-")[0] or words[:length]


def name_for(words: str, *identity: Json) -> str:
    """A name to read, with a few digits that keep it apart from others and the same on every import."""
    return f"{slug(words) or 'case'}-{digest(*identity)[:8]}"


def pick_suite(project: Project, name: str | None) -> str:
    """The suite of that name, or the only one."""
    names = suites_on_disk(project)
    if not names:
        raise UsageError("there is no suite: no folder in evals/ has a _suite.yaml; try: casewatch init")
    if name is None and len(names) > 1:
        raise UsageError(f"name the suite: one of {', '.join(names)}")
    if name is not None and (name := name.removeprefix("evals/").rstrip("/")) not in names:
        raise UsageError(f"there is no suite {excerpt(name)}{suggest(name, names)}")
    return name or names[0]


def load_suite(project: Project, name: str) -> Suite:
    return load_suites(project, [name])[0]


class _Changed(Disk):
    """The project's files as they would be."""

    def __init__(self, root: Path, added: Mapping[str, bytes], removed: Collection[str]) -> None:
        super().__init__(root)
        self._added, self._removed = added, set(removed)

    def names(self, folder: str) -> list[str]:
        return sorted({*super().names(folder), *self._added} - self._removed)

    def has(self, name: str) -> bool:
        return name in self._added or (name not in self._removed and super().has(name))

    def read(self, name: str, limit: int = limits.DOCUMENT_BYTES) -> bytes:
        if len(self._added.get(name, b"")) > limit:
            raise too_large(name, limit)
        return self._added[name] if name in self._added else super().read(name, limit)


class Change(NamedTuple):
    """Files to write into one suite."""

    suite: str
    added: dict[str, bytes]
    replaced: Collection[str] = ()  # the only ones of `added` that may be there already
    removed: Collection[str] = ()

    def tried(self, project: Project) -> Suite:
        """The suite as it would be. Raises UsageError where it would not load, or a file is in the way."""
        if taken := [name for name in self._new(project) if os.path.lexists(project.root / name)]:
            raise UsageError(*(Problem("is there already, and is never overwritten", name) for name in taken))
        try:
            suite = load_suites(project, [self.suite], tree=_Changed(project.root, self.added, self.removed))[0]
        except UsageError as error:
            raise UsageError(*error.problems, "no file was changed, since the suite would not load") from None
        first: dict[str, str] = {}
        for case in suite.cases:  # on macOS and Windows these would be one file
            other = first.setdefault(case.id.casefold(), case.file)
            if other != case.file and not self.added.keys().isdisjoint((other, case.file)):
                raise UsageError(Problem(f"differs from {other} only in letter case; choose another name", case.file))
        return suite

    def write(self, project: Project) -> None:
        """Where one new file cannot be written, none stays."""
        made = []
        try:
            for name in self._new(project):
                (project.root / name).parent.mkdir(parents=True, exist_ok=True)
                with (project.root / name).open("xb") as file:
                    made.append(project.root / name)
                    file.write(self.added[name])
        except BaseException:
            for path in made:
                path.unlink()
            raise
        for name in self.replaced:
            write_whole(project.root / name, self.added[name])
        for name in self.removed:
            (project.root / name).unlink()

    def _new(self, project: Project) -> list[str]:
        # A file in _values/ is named by its content, so one that is there will do.
        shared = (name for name in self.added if "/_values/" in name and (project.root / name).is_file())
        there = {*shared, *self.replaced}
        return [name for name in self.added if name not in there]


def adding(suite: str, cases: Sequence[NewCase]) -> Change:
    added: dict[str, bytes] = {}
    for case in cases:
        if case.file(suite) in added:
            raise UsageError(f"two of the new cases are named {excerpt(case.name)}; give each its own id")
        added |= case.files(suite)
    return Change(suite, added)
