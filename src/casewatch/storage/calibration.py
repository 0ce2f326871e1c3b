"""`_calibration.json`: what `calibrate` last found, and the line that reports say of it."""

from pathlib import Path

import msgspec

from casewatch.core.files import write_whole
from casewatch.core.model import Suite
from casewatch.core.results import Usage
from casewatch.core.words import percent, plural

VERSION = 1
FILE = "_calibration.json"
REJECTED = "REJECTED in calibration"


class Record(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    grader: str
    fingerprint: str | None  # covers the grader's settings and its prompts
    model: str | None  # as served
    date: str
    accepted: bool
    labels: int
    agreement: float
    tpr: float
    tnr: float
    kappa: float


class _Version(msgspec.Struct):
    version: int


def write_record(root: Path, suite: Suite, record: Record) -> str:
    """Gives the file's name."""
    name = f"{suite.folder}/{FILE}"
    write_whole(root / name, msgspec.json.format(msgspec.json.encode(record)) + b"\n")
    return name


def calibration_line(root: Path, suite: Suite, grader: Usage | None) -> str | None:
    """Whether this grader and its prompts have been checked against people. None where the suite has no rubric."""
    if not grader or not any(case.rubric for case in suite.cases):
        return None
    unchecked, fix = "The grader is not calibrated", "see: casewatch calibrate --help"
    try:
        text = (root / suite.folder / FILE).read_text("utf-8-sig")
        if msgspec.json.decode(text, type=_Version).version > VERSION:
            return f"{unchecked}: {FILE} was written by a newer casewatch."
        record = msgspec.json.decode(text, type=Record)
    except FileNotFoundError:
        return f"{unchecked} against people's labels; {fix}"
    except (OSError, ValueError, msgspec.DecodeError):
        return f"{unchecked}: {FILE} cannot be read; {fix}"
    if not grader.fingerprint:
        return f"{unchecked}: nothing says whether it has changed since {record.date}; give it `watch` or `version`."
    if grader.fingerprint != record.fingerprint:
        return f"{unchecked}: it or its prompt has changed since {record.date}; {fix}"
    if grader.model and record.model and grader.model != record.model:
        return f"{unchecked}: it was served as {record.model} on {record.date}, and now as {grader.model}; {fix}"
    return (
        f"This grader and prompt were {'calibrated' if record.accepted else REJECTED} on "
        f"{record.date}: {percent(record.agreement)} agreement on {plural(record.labels, 'label')}, "
        f"true-positive rate {percent(record.tpr)}, true-negative rate {percent(record.tnr)}, kappa {record.kappa:.2f}."
    )
