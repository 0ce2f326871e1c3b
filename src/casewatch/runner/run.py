"""One run from start to end: load, call, check, judge, record, show. The command line, Python and pytest call it."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import UTC, datetime

from msgspec.structs import replace

from casewatch.core.project import Project, make_ignored
from casewatch.core.redaction import redacted
from casewatch.core.results import Run, failed_run
from casewatch.history.writer import HistoryWriter
from casewatch.loading.selection import read_targets
from casewatch.reporting.files import write_reports
from casewatch.runner.options import Options
from casewatch.runner.stop import Stop


def run_evals(
    project: Project,
    options: Options,
    progress: Callable[[int, int], None] = lambda done, total: None,
    shards: Sequence[Run] = (),
    stop: Stop | None = None,
) -> Run:
    """Run and judge, or with `shards` only judge. Whatever happens, `reports/latest` tells of this run."""
    began, stop, latest = time.perf_counter(), stop or Stop(), project.reports / "latest"
    make_ignored(project.reports)
    result = _begun(options)
    try:
        targets = read_targets(project, options.targets)
        with closing(HistoryWriter(project.reports, targets.parts, options.failed or options.fail_fast)) as keeper:
            # Imported only now, so that this and the keeper's DuckDB load side by side.
            from casewatch.runner.judging import judged
            from casewatch.runner.plan import make_plan

            plan = make_plan(project, options, targets, keeper.past)
            with stop.on_signals():
                whole = judged(result, plan, keeper, stop, progress, shards)
                whole = replace(whole, seconds=round(time.perf_counter() - began, 3), commit=_commit(project))
                keeper.keep(whole)
                whole = write_reports(_with_notes(whole, keeper.notes), latest)
    except (Exception, KeyboardInterrupt) as error:
        # An earlier run's green report must not be taken for this one's.
        write_reports(replace(result, reasons=failed_run(error).reasons, partial=True), latest)
        raise
    return _with_notes(whole, keeper.notes)


def _begun(options: Options) -> Run:
    now = datetime.now(UTC)
    return Run(
        status="ERROR",
        id=f"{now:%Y%m%d-%H%M%S}-{os.urandom(3).hex()}",
        started=f"{now:%Y-%m-%dT%H:%M:%S.%fZ}",
        fresh=options.fresh,
        shard=options.shard,
        base=options.base,
        overrides=redacted(options.flags()),
    )


def _with_notes(result: Run, notes: Sequence[str]) -> Run:
    return replace(result, notes=tuple(dict.fromkeys((*result.notes, *notes))))


def _commit(project: Project) -> str | None:
    try:
        return subprocess.check_output(
            ["git", "rev-parse", "HEAD"], cwd=project.root, stderr=subprocess.DEVNULL, text=True
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
