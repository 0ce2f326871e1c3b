"""Calibrating a suite's grader: a sheet of its outputs for people to label, and then its verdicts against theirs."""

import time
from collections.abc import Sequence
from pathlib import Path

from casewatch.calls.callers import suite_fingerprints
from casewatch.core.errors import Problem, UsageError
from casewatch.core.model import Suite
from casewatch.core.project import Project
from casewatch.core.results import Result
from casewatch.core.values import Json
from casewatch.core.words import plural, some
from casewatch.history import trends
from casewatch.history.store import open_history
from casewatch.loading.selection import load_whole_suites
from casewatch.storage.calibration import VERSION, Record, write_record
from casewatch.tools.calibration.agreement import Calibration, Minimums, calibrate
from casewatch.tools.calibration.grading import graded, shares_passed
from casewatch.tools.calibration.labels import Label, Sample, collect_samples, write_sheet


def find_graded_suite(project: Project, name: str | None, overrides: dict[str, Json]) -> Suite:
    suites = [
        s for s in load_whole_suites(project, [name] if name else [], overrides) if any(case.rubric for case in s.cases)
    ]
    if not suites:
        raise UsageError(f"no case{f' in {name}' if name else ''} has a rubric, so there is no grader to calibrate")
    if len(suites) > 1:
        raise UsageError(f"name the suite: {some([suite.name for suite in suites], 30)}")
    return suites[0]


def _last_results(project: Project, suite: Suite, notes: list[str], digest: str | None = None) -> Sequence[Result]:
    """Of the last complete run; with a `digest`, of the last error-free one of those files."""
    with open_history(project.reports, notes) as history:
        if digest:
            run_id = history.last_error_free(suite.name, digest)
        else:
            run_id = next((one.run for one in trends.latest(history, [suite.name], 1, complete=True)), None)
        return history.cases(run_id, suite.name) if run_id else ()


def create_sheet(
    project: Project, suite: Suite, path: Path, size: int, labels: Sequence[Label]
) -> tuple[list[Sample], list[str]]:
    """Write a sheet of outputs that `labels` lacks. Returns them, and the history's notes."""
    place, evals = path.resolve(), project.root / "evals"
    if evals in place.parents and not any(part[0] in "._" for part in place.relative_to(evals).parts):
        raise UsageError(Problem(f"would be taken for a file of cases; name it _{path.name}", str(path)))
    notes: list[str] = []
    taken = {label.sample.key for label in labels}
    samples = [one for one in collect_samples(suite, _last_results(project, suite, notes)) if one.key not in taken]
    if not (samples := samples[:size]):
        fault = f"the last complete run of {suite.name} has no graded output{' that the sheets lack' * bool(taken)}"
        raise UsageError(*notes, f"{fault}; first: casewatch run")
    write_sheet(path, project.root, suite, samples)
    return samples, notes


def calibrate_grader(
    project: Project, suite: Suite, labels: Sequence[Label], minimums: Minimums, fresh: bool, record: bool
) -> tuple[Calibration, list[str]]:
    done = [label for label in labels if label.passed is not None]
    notes = [f"Left out: {plural(len(labels) - len(done), 'row')} with no label."] if len(done) < len(labels) else []
    pairs, grader = graded(project, suite, done, fresh)
    try:
        observed = shares_passed(_last_results(project, suite, notes, suite_fingerprints(suite, project)[0]))
        if not observed:
            notes.append("No pass rate to correct: the history has no error-free run of these files with this grader.")
    except UsageError as error:
        observed = []
        notes.append(f"No pass rate to correct: {error}.")
    found = calibrate(pairs, observed, minimums)
    if grader.recorded:
        notes.append(f"The grader's verdicts were recorded {grader.recorded}.")
    if record:
        made = Record(
            version=VERSION,
            grader=grader.name,
            fingerprint=grader.fingerprint,
            model=grader.model,
            date=time.strftime("%Y-%m-%d", time.gmtime()),
            accepted=found.status == "PASS",
            labels=found.labels,
            **{name: round(getattr(found, name), 4) for name in ("agreement", "tpr", "tnr", "kappa")},
        )
        notes.append(f"Recorded in {write_record(project.root, suite, made)}, which reports quote. Commit it.")
    return found, notes
