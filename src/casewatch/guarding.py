"""`--base REF`: hold a change for approval if it weakens the gate."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from casewatch import limits
from casewatch.calls.callers import Callers
from casewatch.calls.fingerprint import code_files, watched
from casewatch.checks.own import scorer_of
from casewatch.engine import each, run_case
from casewatch.errors import UsageError
from casewatch.gate.guard import touched, weakenings
from casewatch.loading.selection import Targets
from casewatch.loading.suites import SUITE_FILE, load_suites, suite_names
from casewatch.loading.tree import Commit
from casewatch.model import Case, Suite
from casewatch.project import Project
from casewatch.results import Reason
from casewatch.values import Json


def _held(suite: str, message: str, file: str | None = None) -> Reason:
    return Reason("gate_weakened", suite, message, "REQUIRES_APPROVAL", file or f"evals/{suite}/{SUITE_FILE}")


def load_base(
    project: Project, base: Commit, targets: Targets, overrides: Mapping[str, Json]
) -> tuple[dict[str, Suite], list[Reason]]:
    """The suites as they were, and what is to be said of those that are gone or cannot be read."""
    suites, reasons = {}, []
    for name in suite_names(base.names("evals")):
        if name in targets.parts:
            try:
                (suites[name],) = load_suites(project, [name], overrides, base)
            except UsageError as error:
                reasons.append(_held(name, f"the suite cannot be compared with {base.ref}: {error.problems[0]}"))
        elif not (project.root / "evals" / name / SUITE_FILE).exists():
            reasons.append(_held(name, f"the suite {name} was removed"))
    return suites, reasons


async def guard(old: Suite, new: Suite, base: Commit, project: Project, callers: Callers) -> list[Reason]:
    """Cases that were taken out or changed are run in their old form, on the present system and grader."""
    callers.prompts = old.prompts | callers.prompts
    reasons = [_held(new.name, change) for change in weakenings(old, new)]
    reasons += (
        _held(new.name, f"{name}, which judges outputs, was changed", name)
        for name in _changed_judges(old, base, project)
    )
    doubtful: list[tuple[Case, str]] = []
    for case, how in touched(old, new):
        if old.gate.is_critical(case.tags):
            reasons.append(_held(new.name, f"the critical case {case.id} was {how}", case.file))
        else:
            doubtful.append((case, how))
    hidden: dict[str, Reason] = {}

    async def try_old_form(item: tuple[Case, str]) -> None:
        case, how = item
        status = "error" if case.rubric and not callers.grader else (await run_case(case, callers)).status
        if status != "pass":
            outcome = "fails" if status == "fail" else "cannot be judged"
            hidden[case.id] = _held(
                new.name, f"the case {case.id} was {how}, and in its old form it {outcome}", case.file
            )

    await each(doubtful, try_old_form, new.settings.concurrency)
    return reasons + [hidden[case_id] for case_id in sorted(hidden)]


def _changed_judges(old: Suite, base: Commit, project: Project) -> Sequence[str]:
    """The files of the grader and of the user's own checks that differ from the base."""
    root, grader = project.root, old.settings.grader
    scorers = {str(check.value): scorer_of(check) for case in old.cases for check in case.checks if scorer_of(check)}
    files: set[Path] = {file for judge in (*scorers.values(), grader) if judge for file in code_files(judge, root)}
    if grader:
        files.update(root / name for name in (grader.replay, grader.openai and grader.openai.prompt) if name)
        try:
            files.update(watched(grader.watch or [], root))
        except UsageError:
            files.add(root / old.folder / SUITE_FILE)  # what it watched is gone, so its settings have changed
    changed = []
    for file in sorted(file for file in files if file.is_file() and file.is_relative_to(root)):
        name = file.relative_to(root).as_posix()
        was = base.read(name, limits.ROWS_BYTES) if base.has(name) else None
        if was is None or was.replace(b"\r\n", b"\n") != file.read_bytes().replace(b"\r\n", b"\n"):
            changed.append(name)
    return changed
