"""`accept`: the present results as the baseline."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from casewatch.calls.callers import suite_fingerprints
from casewatch.core import limits
from casewatch.core.errors import UsageError
from casewatch.core.files import read_bytes, write_whole
from casewatch.core.model import Suite
from casewatch.core.project import Project
from casewatch.core.results import Run
from casewatch.gate.summary import Baselines, summarize
from casewatch.history.store import open_history
from casewatch.storage import baseline
from casewatch.tools.thresholds.whole_suites import require_error_free_runs


class Accepted(Struct, frozen=True, kw_only=True):
    suite: str
    file: str
    run: str
    score: float
    passed: int
    total: int
    first: bool  # there was no baseline to replace
    failing: list[str]  # and were not, in their present form, in the baseline that was replaced
    fixed: list[str]
    blocked_by: list[str]  # what the present gate says of that run


def accept_suites(project: Project, suites: list[Suite]) -> list[Accepted]:
    notes: list[str] = []
    with open_history(project.reports, notes) as history:
        digests = {suite.name: suite_fingerprints(suite, project)[0] for suite in suites}
        found = require_error_free_runs(history, digests, notes)
        runs = {run_id: history.run(run_id) for run_id in set(found.values())}
    return [_accept(project, suite, runs[found[suite.name]]) for suite in suites]


def _accept(project: Project, suite: Suite, run: Run) -> Accepted:
    result = next(result for result in run.suites if result.name == suite.name)
    file, new = f"{suite.folder}/{baseline.FILE}", baseline.make_baseline(result, "")
    old = None
    with suppress(UsageError):  # there is none, or it is damaged
        old = baseline.parse_baseline(read_bytes(project.root / file, file, limits.ROWS_BYTES), file, "")
    write_whole(project.root / file, baseline.baseline_lines(new))
    failed = {entry.id: entry.hash for entry in old.cases.values() if entry.status == "fail"} if old else {}
    # The gate may have been edited since the run, and this baseline is now the one that it compares with.
    cases = [replace(case, critical=suite.gate.is_critical(case.tags)) for case in result.cases]
    _, reasons = summarize(suite, cases, result.usage, "full", Baselines(new, new))
    return Accepted(
        suite=suite.name,
        file=file,
        run=run.id,
        score=result.score,
        passed=result.passed,
        total=result.total,
        first=old is None,
        failing=[one.id for one in new.cases.values() if one.status == "fail" and failed.get(one.id) != one.hash],
        fixed=[one.id for one in new.cases.values() if one.status == "pass" and one.id in failed],
        blocked_by=[reason.message for reason in reasons if reason.status == "BLOCK"],
    )
