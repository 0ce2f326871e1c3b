"""Writing a run's reports."""

from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from casewatch.core.files import write_whole
from casewatch.core.results import Run
from casewatch.reporting.junit import junit_report
from casewatch.reporting.markdown import summary
from casewatch.reporting.page import page
from casewatch.storage.results import results_json

REPORTS: dict[str, Callable[[Run], str | bytes | Iterable[str | bytes]]] = {
    "results.json": results_json,
    "report.html": page,
    "summary.md": summary,
    "junit.xml": junit_report,
}


def write_reports(run: Run, folder: Path) -> Run:
    """Gives the run back, with a note of any report that could not be written."""
    for name, render in REPORTS.items():
        try:
            write_whole(folder / name, render(run))
        except OSError as error:
            run = replace(run, notes=(*run.notes, f"{name} could not be written: {error.strerror}."))
            if (folder / name).is_file():  # an earlier run's must not be taken for this one's
                (folder / name).unlink()
    return run
