"""`accept`."""

from contextlib import suppress

import click
from msgspec import Struct
from msgspec.structs import replace

from casewatch.calls.callers import at_rest
from casewatch.cli.output import json_option, print_json
from casewatch.core import limits
from casewatch.core.errors import UsageError
from casewatch.core.files import read_bytes, write_whole
from casewatch.core.model import Suite
from casewatch.core.project import Project, find_project
from casewatch.core.results import Run
from casewatch.core.words import some
from casewatch.gate.summary import summarize
from casewatch.history.store import open_history
from casewatch.reporting.console import say
from casewatch.storage import baseline
from casewatch.tools.thresholds.whole_suites import gated_suites, require_error_free_runs

_NAMED = 20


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


@click.command("accept")
@click.argument("names", nargs=-1, metavar="[SUITE]...")
@json_option
def accept_command(names: tuple[str, ...], as_json: bool) -> None:
    """Write _baseline.jsonl from the last complete, error-free run of the present files. It waives no rule.

    \b
    Example:
      casewatch run && casewatch accept
    """
    project = find_project()
    suites = gated_suites(project, names)
    notes: list[str] = []
    with open_history(project.reports, notes) as history:
        digests = {suite.name: at_rest(suite, project).digest() for suite in suites}
        found = require_error_free_runs(history, digests, notes)
        runs = {run_id: history.run(run_id) for run_id in set(found.values())}
    accepted = [_accept(project, suite, runs[found[suite.name]]) for suite in suites]
    if as_json:
        print_json({"accepted": accepted})
        return
    for suite, one in zip(suites, accepted, strict=True):
        _show(suite, one)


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
    _, reasons = summarize(suite, cases, (result.system, result.grader), "full", new, new)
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


def _show(suite: Suite, one: Accepted) -> None:
    say(f"{one.file}: {one.passed:,} of {one.total:,} pass, as in run {one.run}. Commit it.")
    if one.failing:
        say(f"  Now accepted as failing: {some(one.failing, _NAMED)}", "yellow")
    if one.fixed:
        say(f"  Fixed: {some(one.fixed, _NAMED)}")
    for reason in one.blocked_by:
        say(f"  Still blocked, since a baseline waives no rule: {reason}", "yellow")
    if one.first and suite.gate.max_newly_failing is None:
        say("  To block whenever a case that passes here fails, whatever the score, set `gate.max_newly_failing` to 0.")
