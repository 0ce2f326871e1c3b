"""Runs that wait to join the history: a JSONL file each, with the run on its first line and then a case a line."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from casewatch.formats.files import write_whole
from casewatch.results import Run
from casewatch.values import encode


def waiting(reports: Path) -> list[Path]:
    return sorted((reports / "pending").glob("*.jsonl"))


def set_aside(run: Run, reports: Path) -> None:
    write_whole(reports / "pending" / f"{run.id}.jsonl", lines_of(run))


def lines_of(run: Run) -> Iterator[bytes]:
    yield b'{"run":%s}\n' % encode(replace(run, suites=tuple(replace(suite, cases=()) for suite in run.suites)))
    for suite in run.suites:
        name = encode(suite.name)
        for position, case in enumerate(suite.cases):
            yield b'{"suite":%s,"position":%d,%s\n' % (name, position, encode(case)[1:])
