"""`ratchet`: the threshold that recent runs support."""

import math
from collections.abc import Sequence

from msgspec import Struct

from casewatch.calls.callers import suite_fingerprints
from casewatch.core.errors import UsageError
from casewatch.core.files import read_bytes, write_whole
from casewatch.core.model import Suite
from casewatch.core.project import Project
from casewatch.core.rules import EPSILON
from casewatch.history.store import open_history
from casewatch.history.trends import Listed, error_free
from casewatch.tools.thresholds.suite_edit import with_threshold
from casewatch.tools.thresholds.whole_suites import require_error_free_runs

RUNS = 4


class Proposal(Struct, frozen=True, kw_only=True):
    suite: str
    file: str
    current: float | None
    supported: float  # the lowest score, less the margin
    threshold: float | None  # as it will stand
    changed: bool
    lowest: float
    runs: list[Listed]  # the evidence, newest first
    score: float  # in the last run of the present files
    total: int
    more_failures: int  # that the threshold allows beyond that run's; below 0, that run would be blocked


def ratchet(project: Project, suites: list[Suite], margin: float, apply: bool) -> tuple[list[Proposal], list[str]]:
    """The proposals, and notes on them."""
    present = {suite.name: suite_fingerprints(suite, project) for suite in suites}
    proposals: list[Proposal] = []
    notes: list[str] = []
    with open_history(project.reports, notes) as history:
        require_error_free_runs(history, {name: digest for name, (digest, _) in present.items()}, notes)
        for suite in suites:
            digest, usage = present[suite.name]
            system, grader = (usage[role].fingerprint if role in usage else None for role in ("system", "grader"))
            if not (proposal := propose(suite, error_free(history, suite.name, system, grader), digest, margin)):
                raise UsageError(f"the system or grader of {suite.name} has changed; first: casewatch run")
            proposals.append(proposal)
            if not system:
                notes.append(f"{suite.name}: with no `watch` or `version`, runs of an older system may be counted.")
    edits = {
        one.file: with_threshold(read_bytes(project.root / one.file, one.file), one.file, one.supported)
        for one in proposals
        if one.changed
    }
    for file, data in edits.items() if apply else ():
        write_whole((project.root / file).resolve(), data)
    return proposals, notes


def propose(suite: Suite, error_free_runs: Sequence[Listed], digest: str, margin: float) -> Proposal | None:
    """`error_free_runs` are the present system's complete ones, newest first. None if none is of these files."""
    present = next((run for run in error_free_runs if run.digest == digest), None)
    if not present:
        return None
    runs = ([run for run in error_free_runs if run.fresh] or list(error_free_runs))[:RUNS]
    if all(run.digest != digest for run in runs):  # those may be of easier cases than the suite has now
        runs = sorted([present, *runs], key=lambda run: run.started, reverse=True)
    lowest = min(run.score for run in runs)
    supported = max(math.floor(round((lowest - margin) * 1000, 7)), 0) / 1000
    current = suite.gate.threshold
    changed = supported > (current or 0)  # a threshold of 0 would gate nothing
    threshold = supported if changed else current
    slack = present.score - (suite.gate.minimum if threshold is None else threshold)
    return Proposal(
        suite=suite.name,
        file=f"{suite.folder}/_suite.yaml",
        current=current,
        supported=supported,
        threshold=threshold,
        changed=changed,
        lowest=lowest,
        runs=runs,
        score=present.score,
        total=present.total,
        more_failures=math.floor((slack + EPSILON) * present.total),
    )
