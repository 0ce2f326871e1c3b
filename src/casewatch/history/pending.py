"""Runs that wait to join the history: a JSONL file each, with the run on its first line and then a case a line.

Users' values go as JSON inside strings, since DuckDB would respell their numbers, and `1.10` is not `1.1` here.
"""

from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from msgspec import Struct, defstruct
from msgspec.structs import fields, replace

from casewatch.core.files import write_whole
from casewatch.core.results import Result, Run
from casewatch.core.values import encode

VERSION = 1
PLAIN = {
    **dict.fromkeys(("id", "status", "hash", "output", "error"), "VARCHAR"),
    **dict.fromkeys(("draft", "flaky", "critical", "ran"), "BOOLEAN"),
    **dict.fromkeys(("score", "latency_ms", "cost"), "DOUBLE"),
    "tags": "VARCHAR[]",
}
COLUMNS = {
    **PLAIN,
    **dict.fromkeys(("suite", "input", "expected", "detail"), "VARCHAR"),
    "position": "INTEGER",
    "checks": "STRUCT(name VARCHAR, passed BOOLEAN, skipped BOOLEAN, score DOUBLE, reason VARCHAR, expected VARCHAR)[]",
}
_OTHERS = {field.name: field.default for field in fields(Result) if field.name not in COLUMNS}
_Detail = defstruct("_Detail", [(name, object, usual) for name, usual in _OTHERS.items()], omit_defaults=True, gc=False)
_Row = defstruct("_Row", COLUMNS, gc=False)
_plain, _others = attrgetter(*PLAIN), attrgetter(*_OTHERS)


class Head(Struct):
    version: int
    run: Run  # without its cases


class _Check(Struct, gc=False):
    name: str
    passed: bool
    skipped: bool
    score: float
    reason: str
    expected: str


def waiting(reports: Path) -> list[Path]:
    return sorted((reports / "pending").glob("*.jsonl"))


def set_aside(run: Run, reports: Path) -> None:
    write_whole(reports / "pending" / f"{run.id}.jsonl", lines_of(run))


def lines_of(run: Run) -> Iterator[bytes]:
    yield encode(Head(VERSION, replace(run, suites=tuple(replace(suite, cases=()) for suite in run.suites)))) + b"\n"
    for suite in run.suites:
        for position, case in enumerate(suite.cases):
            texts = (
                encode(case.input).decode(),
                encode(case.expected).decode(),
                encode(_Detail(*_others(case))).decode(),
            )
            checks = [
                _Check(c.name, c.passed, c.skipped, c.score, c.reason, encode(c.expected).decode()) for c in case.checks
            ]
            yield encode(_Row(*_plain(case), suite.name, *texts, position, checks)) + b"\n"
