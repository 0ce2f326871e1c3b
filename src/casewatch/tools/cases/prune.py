"""`prune`: the cases that no longer earn their place, and the files without them."""

import codecs
import io
import math
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from casewatch.core import limits
from casewatch.core.errors import Problem, UsageError
from casewatch.core.files import decode
from casewatch.core.model import Case, Suite
from casewatch.core.project import Project
from casewatch.core.rules import holds
from casewatch.core.words import percent, plural
from casewatch.formats.rows import DELIMITERS
from casewatch.history.trends import Streak
from casewatch.loading.case_files import EXTENSIONS
from casewatch.loading.suites import load_suites
from casewatch.tools.cases.changes import Edits, Files
from casewatch.tools.cases.near_duplicates import Kept, kinds

LEAST_DATES = 6  # two runs half a year apart say little of the time between them


class Redundant(Struct, frozen=True, kw_only=True):
    id: str
    file: str
    line: int
    twin: str  # the case that stays in its place
    similarity: float
    since: str | None  # it has passed every run from then on
    runs: int


class Pruning(Struct, frozen=True, kw_only=True):
    suite: str
    total: int
    steady: int  # the cases that have passed for long enough
    proposed: list[Redundant]
    notes: list[str]


def shared_files(suites: Sequence[Suite], files: Files) -> set[str]:
    """The case files that something else rests on: by referring to them, or through a symbolic link."""
    names = {case.file for suite in suites for case in suite.cases} | files.referred
    prefix = os.path.join(files.root, "")
    real = {name: os.path.realpath(prefix + name).removeprefix(prefix) for name in names}
    return files.referred | {end for link in real.items() if link[0] != link[1] for end in link}


def propose(
    suite: Suite, streaks: Mapping[str, Streak], shared: Collection[str], days: int, similarity: float
) -> Pruning:
    gated = [case for case in suite.cases if not case.draft]
    known = {case.id: streak for case in gated if (streak := streaks.get(case.id)) and streak.hash == case.hash}
    steady = {case_id for case_id, streak in known.items() if streak.days >= days and streak.dates >= LEAST_DATES}
    carriers = Counter(tag for case in gated for tag in case.tags)

    def may_go(case: Case) -> bool:
        needed = suite.gate.is_critical(case.tags) or any(carriers[tag] == 1 for tag in case.tags)
        return case.file not in shared and not needed

    proposed = []
    for kind in kinds(case for case in gated if case.id in steady):  # only a proven case may stand in for another
        kept = Kept(kind, similarity)
        # Of twins, the first stays: one that must, or else the one with a source, or the longest record.
        for case in sorted(kind, key=lambda c: (may_go(c), c.source is None, -known[c.id].days, len(c.id), c.id)):
            if may_go(case) and (twin := kept.twin_of(case)):
                carriers.subtract(case.tags)
                streak = known[case.id]
                proposed.append(
                    Redundant(
                        id=case.id,
                        file=case.file,
                        line=case.line,
                        twin=twin[0],
                        similarity=twin[1],
                        since=streak.since,
                        runs=streak.runs,
                    )
                )
            else:
                kept.add(case)
    proposed.sort(key=lambda one: (one.file, one.line))
    notes = _effects(suite, {case_id: streak.score for case_id, streak in known.items()}, {one.id for one in proposed})
    return Pruning(suite=suite.name, total=len(gated), steady=len(steady), proposed=proposed, notes=notes)


def _effects(suite: Suite, scores: Mapping[str, float], gone: Collection[str]) -> list[str]:
    """Taking passes away lowers a score, which may then be under its minimum."""
    notes = []
    for tag, minimum in ((None, suite.gate.minimum), *suite.gate.tags.items()):
        ids = [case.id for case in suite.cases if case.id in scores and (tag is None or tag in case.tags)]
        if not any(case_id in gone for case_id in ids):
            continue
        before, after = (
            math.fsum(scores[case_id] for case_id in some) / len(some) if some else 0.0
            for some in (ids, [case_id for case_id in ids if case_id not in gone])
        )
        subject = f'the score of the tag "{tag}"' if tag else "the score"
        change = f"Without them {subject} goes from {percent(before)} to {percent(after)}"
        if holds(before, ">=", minimum) and not holds(after, ">=", minimum):
            notes.append(f"{change}, under its minimum of {percent(minimum)}: the next run would be blocked.")
        elif tag is None and after < before:
            notes.append(f"{change}.")
    return notes


def too_little(days: int, dates: int, wanted: int) -> str | None:
    """From the days that a suite's history covers, and those on which it ran."""
    if days >= wanted and dates >= LEAST_DATES:
        return None
    has = f"runs on {plural(dates, 'day')}, over {plural(days, 'day')}" if dates else "no run"
    return f"Too little history: it has {has}. Pruning takes runs on {LEAST_DATES} days, over {plural(wanted, 'day')}."


def edits_for(project: Project, suites: Sequence[Suite], files: Files, prunings: Sequence[Pruning]) -> Edits:
    gone: defaultdict[str, set[int]] = defaultdict(set)
    for one in (one for pruning in prunings for one in pruning.proposed):
        gone[one.file].add(one.line)
    starts: defaultdict[str, list[int]] = defaultdict(list)
    for case in (case for suite in suites for case in suite.cases):
        starts[case.file].append(case.line)
    edits = {
        name: without_rows(files.read(name, limits.ROWS_BYTES), name, starts[name], lines)
        if len(lines) < len(starts[name])
        else None
        for name, lines in gone.items()
    }
    # A data file that only the removed cases refer to would be taken for a case, so it goes with them.
    data = {name for name in files.referred if name not in starts and _passes_for_a_case(name)}
    if edits and data:
        with suppress(UsageError):
            load_suites(project, tree=(after := Files(project.root, edits)))
        edits |= dict.fromkeys(sorted(data - after.referred))
    return edits


def _passes_for_a_case(name: str) -> bool:
    hidden = "/_" in name or "/." in name
    return name.startswith("evals/") and not hidden and name.rpartition(".")[2].lower() in EXTENSIONS


def without_rows(data: bytes, name: str, starts: Sequence[int], gone: Collection[int]) -> bytes:
    """A row is the lines from its start to the next row's, less the blank ones at its end."""
    lines = list(io.StringIO(decode(data, name), newline=""))
    for start, end in zip(starts, [*starts[1:], len(lines) + 1], strict=True):
        if start in gone:
            while not lines[end - 2].strip(f"{DELIMITERS} \r\n"):
                end -= 1
            lines[start - 1 : end - 1] = [""] * (end - start)
    return codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8) + "".join(lines).encode()


def prove(project: Project, suites: Sequence[Suite], prunings: Sequence[Pruning], edits: Edits) -> None:
    """Raises UsageError unless the edited project loads, with exactly the other cases, each as it was."""

    def facts(suites: Sequence[Suite]) -> dict[tuple[str, str], object]:
        return {(suite.name, case.id): (case.hash, case.tags, case.draft) for suite in suites for case in suite.cases}

    gone = {(pruning.suite, one.id) for pruning in prunings for one in pruning.proposed}
    refusal = Problem("nothing was removed, since that would have changed other cases; remove these by hand")
    try:
        after = facts(load_suites(project, tree=Files(project.root, edits)))
    except UsageError as error:
        raise UsageError(refusal, *error.problems) from None
    if after != {key: fact for key, fact in facts(suites).items() if key not in gone}:
        raise UsageError(refusal)
