"""What a run is compared with, and `_baseline.jsonl`, which stores it."""

from collections.abc import Iterator

import msgspec

from casewatch.core.errors import Problem, UsageError
from casewatch.core.model import ToolCall
from casewatch.core.results import Outcome, SuiteResult
from casewatch.core.values import Json, encode
from casewatch.storage.versions import check_version

VERSION = 1
FILE = "_baseline.jsonl"


class Entry(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    status: Outcome
    hash: str
    output: str | None
    failed: tuple[str, ...] = ()  # the names of the checks
    tool_calls: tuple[ToolCall, ...] = ()
    context: Json = None


class Header(msgspec.Struct, frozen=True, kw_only=True):
    """The first line of the file."""

    version: int
    system: str | None  # fingerprints
    grader: str | None
    system_model: str | None  # as served
    grader_model: str | None
    metrics: dict[str, float]


class Baseline(msgspec.Struct, frozen=True):
    label: str
    binding: bool  # whether rules may rest on it
    header: Header
    cases: dict[str, Entry]


def make_header(suite: SuiteResult) -> Header:
    return Header(
        version=VERSION,
        system=suite.system.fingerprint,
        grader=suite.grader.fingerprint if suite.grader else None,
        system_model=suite.system.model,
        grader_model=suite.grader.model if suite.grader else None,
        metrics=suite.metrics,
    )


def make_baseline(suite: SuiteResult, label: str) -> Baseline:
    entries = {}
    for case in suite.cases:
        if not case.draft:
            failed = tuple(dict.fromkeys(check.name for check in case.checks if not (check.passed or check.skipped)))
            entries[case.id] = Entry(
                case.id, case.status, case.hash, case.output, failed, case.tool_calls, case.context
            )
    return Baseline(label, True, make_header(suite), entries)


def baseline_lines(baseline: Baseline) -> Iterator[bytes]:
    yield encode(baseline.header) + b"\n"
    for case_id in sorted(baseline.cases):
        yield encode(baseline.cases[case_id]) + b"\n"


def parse_baseline(data: bytes, name: str, label: str) -> Baseline:
    lines = [
        (number, line) for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").splitlines(), 1) if line.strip()
    ]
    entries: dict[str, Entry] = {}
    number, read_entry = 1, msgspec.json.Decoder(Entry).decode
    try:
        check_version(first := lines[0][1] if lines else b"", VERSION, name, 1)
        header = msgspec.json.decode(first, type=Header)
        for number, line in lines[1:]:  # noqa: B007 - the number is for the message
            entry = read_entry(line)
            if entries.setdefault(entry.id, entry) != entry:
                raise ValueError(f'the case "{entry.id}" is given twice')
        if len(entries) < header.metrics.get("total", 0):  # a case that it has lost could never be newly failing
            raise ValueError(f"it has {len(entries):,} of its {header.metrics['total']:,.0f} cases")
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        message = f"is damaged ({error}); delete it (or take one side of a merge conflict), run, then: casewatch accept"
        raise UsageError(Problem(message, name, number)) from None
    return Baseline(label, True, header, entries)
