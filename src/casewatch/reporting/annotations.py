"""GitHub annotations: the reasons for a red run, on the files that they concern."""

import os
from collections.abc import Iterator
from pathlib import Path

from casewatch.core.results import Run
from casewatch.reporting import phrases
from casewatch.reporting.console import inert

_MOST = 10  # of each severity; GitHub drops the rest
_LONGEST = 3000


def annotations(run: Run, root: Path, workspace: str | None) -> Iterator[str]:
    """Files are named from the top of the checkout, which the project may lie below."""
    found: dict[str, list[tuple[str | None, int | None, str, str]]] = {"error": [], "warning": []}
    for reason in run.reasons:
        if reason.file and reason.status != "PASS":
            found["error"].append((reason.file, reason.line, reason.status, reason.message))
    for suite in run.suites:
        for group, case in phrases.in_order(suite):
            if case.status != "pass" and case.ran and not case.draft:
                accepted = group in phrases.MILD and suite.comparison and suite.comparison.binding
                severity = "warning" if suite.status == "PASS" or accepted else "error"
                found[severity].append((case.file, case.line, f"{group}: {case.id}", "\n".join(phrases.why(case))))
    for reason in run.reasons:
        if not reason.file and reason.status != "PASS":
            found["error"].insert(min(len(found["error"]), _MOST - 1), (None, None, reason.status, reason.message))
    for severity, entries in found.items():
        for file, line, title, message in entries[:_MOST]:
            name = file and Path(os.path.relpath(root / file, workspace or root)).as_posix()
            place = f"file={_property(name)},line={line or 1}," if name else ""
            yield f"::{severity} {place}title={_property(title[:200])}::{_data(message[:_LONGEST])}"


def _data(text: str) -> str:
    return inert(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
