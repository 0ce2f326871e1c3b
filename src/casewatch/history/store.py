"""The database: opening it, adding runs, and reading them back."""

import glob
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import msgspec
from msgspec.structs import replace

from casewatch.baseline import Baseline, Entry, header_of
from casewatch.errors import UsageError
from casewatch.history.past import Past
from casewatch.history.pending import waiting
from casewatch.project import make_ignored
from casewatch.results import Point, Result, Run, SuiteResult
from casewatch.values import encode

VERSION = 1
FILE = "history.duckdb"
_SHOWN = f"reports/{FILE}"
_CONFIG: dict[str, Any] = {
    "storage_compatibility_version": "v1.0.0",  # so that people's own DuckDB 1.x opens it
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_LOCKED = re.compile(r"set lock|another process|already open|different configuration", re.IGNORECASE)
_DAMAGED = re.compile(
    r"not a valid DuckDB|corrupt|checksum|serializ|read (all|enough) bytes|WAL file|INTERNAL", re.IGNORECASE
)
_TREND = 60  # runs
_OLD_OUTPUT = 4000  # characters of the last run's outputs, which are only shown

_DETAIL = ("file", "line", "trials", "unjudged", "source", "notes", "tool_calls", "context", "reasoning", "grading")
_DETAIL += ("model", "tokens", "cached_at", "change", "before", "drift")  # type: ignore[assignment]
_COLUMNS = {
    **dict.fromkeys(("suite", "id", "status", "hash", "output", "error"), "VARCHAR"),
    **dict.fromkeys(("draft", "flaky", "critical", "ran"), "BOOLEAN"),
    **dict.fromkeys(("score", "latency_ms", "cost"), "DOUBLE"),
    **dict.fromkeys(("input", "expected", *_DETAIL), "JSON"),
    "position": "INTEGER",
    "tags": "VARCHAR[]",
    "checks": "STRUCT(name VARCHAR, passed BOOLEAN, skipped BOOLEAN, score DOUBLE, reason VARCHAR, expected JSON)[]",
}


def literal(value: object) -> str:
    """A value as SQL. Bound parameters would have DuckDB import pandas and numpy, which takes longer than a run."""
    if isinstance(value, str):
        return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
    return "NULL" if value is None else repr(value)


@contextmanager
def open_history(reports: Path, notes: list[str], patience: float = 5, must_write: bool = False) -> Iterator["History"]:
    """The history, with every waiting run added. Raises UsageError where it cannot be used; `notes` gains the rest."""
    path = reports / FILE
    try:
        make_ignored(reports)
        try:
            connection, writable = _connect(path, patience, must_write)
        except duckdb.Error as error:
            _set_damaged_aside(path, error, notes)
            connection, writable = _connect(path, patience, must_write)
        with connection:
            history = History(connection)
            if writable:
                history.add_waiting(reports, notes)
            elif waiting(reports):
                notes.append(f"{_SHOWN} is open in another program, so the latest runs have not joined it yet.")
            yield history
    except duckdb.Error as error:
        _set_damaged_aside(path, error, notes)
        raise UsageError(f"{_SHOWN} was damaged") from None
    except OSError as error:
        raise UsageError(f"{_SHOWN} cannot be used ({error.strerror})") from None


def _connect(path: Path, patience: float, must_write: bool) -> tuple[duckdb.DuckDBPyConnection, bool]:
    if not path.exists():
        _create(path)
    deadline, read_only = time.monotonic() + patience, False
    while True:
        try:
            connection = duckdb.connect(path, read_only=read_only, config=_CONFIG)
            break
        except duckdb.Error as error:
            if not _LOCKED.search(str(error)):
                raise
            if time.monotonic() > deadline:
                raise UsageError(f"{_SHOWN} is open in another program") from None
            read_only = not (read_only or must_write)  # readers can share it
            time.sleep(0.02)
    try:
        if connection.execute("SELECT max(version) FROM meta").fetchall()[0][0] > VERSION:
            raise UsageError(f"{_SHOWN} was written by a newer casewatch")
    except BaseException:
        connection.close()
        raise
    return connection, not read_only


def _create(path: Path) -> None:
    """Under another name first, so that a kill never leaves a database without its tables."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with duckdb.connect(draft, config=_CONFIG) as connection:
            connection.execute(f"BEGIN; {Path(__file__).with_name('tables.sql').read_text()} COMMIT;")
        try:
            os.link(draft, path)  # unlike a rename, this cannot replace one that another run has just made
        except OSError:
            if not path.exists():
                draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def _set_damaged_aside(path: Path, error: duckdb.Error, notes: list[str]) -> None:
    cause = str(error).splitlines()[0].replace(str(path), _SHOWN)
    if not _DAMAGED.search(str(error)) or not path.exists():
        raise UsageError(f"{_SHOWN} cannot be used ({cause})") from None
    kept = path.with_name(f"history.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.duckdb")
    for suffix in (".wal", ""):
        if os.path.exists(f"{path}{suffix}"):
            os.rename(f"{path}{suffix}", f"{kept}{suffix}")
    notes.append(f"{_SHOWN} was damaged ({cause}). It is kept as reports/{kept.name}, and a new history begins.")


class History:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection

    def rows(self, sql: str) -> list[Any]:
        return self.connection.execute(sql).fetchall()

    def has(self, run_id: str) -> bool:
        return bool(self.rows(f"SELECT 1 FROM runs WHERE run_id = {literal(run_id)}"))

    def add_waiting(self, reports: Path, notes: list[str]) -> None:
        for file in waiting(reports):
            try:
                with file.open("rb") as lines:
                    run = msgspec.json.decode(first := lines.readline(), type=dict[str, Run])["run"]
                    longest = max(len(first), max(map(len, lines), default=0))
                if not self.has(run.id):
                    self._add(run, file, longest)
                file.unlink()
            except (msgspec.DecodeError, KeyError, duckdb.InvalidInputException, duckdb.ConstraintException):
                file.rename(file.with_suffix(".damaged"))
                notes.append(f"reports/pending/{file.name} is damaged, and is kept there as {file.stem}.damaged.")

    def _add(self, run: Run, cases: Path, longest: int) -> None:
        run_id, started = literal(run.id), f"CAST({literal(run.started.rstrip('Z'))} AS TIMESTAMP)"
        facts = map(literal, (run.status, run.scope, run.fresh, run.commit, encode(run).decode()))
        columns = ", ".join(f'"{name}": {literal(kind)}' for name, kind in _COLUMNS.items())
        detail = ", ".join(f"""',"{name}":' || "{name}\"""" for name in _DETAIL)
        source = f"""read_json({literal(glob.escape(str(cases)))}, format = 'newline_delimited',
            columns = {{{columns}}}, hive_partitioning = false, maximum_object_size = {longest + 2**20})"""
        suites = "".join(
            f"INSERT INTO suites VALUES ({run_id}, {literal(suite.name)}, {started}, {_suite_facts(run, suite)});"
            for suite in run.suites
        )
        try:
            self.connection.execute(f"""
                BEGIN;
                INSERT INTO runs VALUES ({run_id}, {started}, {", ".join(facts)});
                {suites}
                INSERT INTO results
                SELECT {run_id}, suite, id, position, status, score, draft, flaky, coalesce(critical, false),
                    coalesce(ran, true), tags, hash, input, expected, output, error, latency_ms, cost,
                    '{{' || substr(concat({detail}), 2) || '}}'
                FROM {source} WHERE suite IS NOT NULL;
                INSERT INTO checks
                SELECT {run_id}, suite, id, position, c.name, c.passed, coalesce(c.skipped, false), c.score, c.reason,
                    c.expected
                FROM (SELECT suite, id, unnest(checks) AS c, unnest(range(len(checks))) AS position FROM {source});
                COMMIT;
            """)
        except (duckdb.InvalidInputException, duckdb.ConstraintException):
            self.connection.rollback()
            raise

    def summary(self, run_id: str) -> Run:
        """A run without its cases."""
        ((document,),) = self.rows(f"SELECT document FROM runs WHERE run_id = {literal(run_id)}")
        return msgspec.json.decode(document, type=Run)

    def run(self, run_id: str) -> Run:
        """A run, whole, as it was recorded."""
        run = self.summary(run_id)
        return replace(run, suites=tuple(replace(suite, cases=self._cases(run_id, suite.name)) for suite in run.suites))

    def _cases(self, run_id: str, suite: str) -> tuple[Result, ...]:
        where = f"run_id = {literal(run_id)} AND suite = {literal(suite)}"
        rows = self.rows(f"""
            SELECT rtrim(to_json({{id: case_id, status: status, score: score, draft: draft, flaky: flaky,
                critical: critical, ran: ran, tags: tags, hash: coalesce(hash, ''), input: input, expected: expected,
                output: output, error: error, latency_ms: latency_ms, cost: cost, checks: coalesce(checks, [])
            }})::VARCHAR, '}}') || ',' || substr(detail::VARCHAR, 2)
            FROM (SELECT * FROM results WHERE {where}) LEFT JOIN (
                SELECT case_id, list({{name: name, passed: passed, skipped: skipped, score: score, reason: reason,
                    expected: expected}} ORDER BY position) AS checks
                FROM checks WHERE {where} GROUP BY case_id
            ) USING (case_id) ORDER BY position
        """)
        decode = msgspec.json.Decoder(Result).decode
        return tuple(decode(document) for (document,) in rows)

    def find(self, name: str | None) -> str:
        """The id of the last run, or of the one whose id starts or ends with `name`."""
        latest = name in (None, "latest")
        where = "true" if latest else f"starts_with(run_id, {literal(name)}) OR ends_with(run_id, {literal(name)})"
        found = self.rows(f"SELECT run_id FROM runs WHERE {where} ORDER BY started DESC LIMIT {1 if latest else 2}")
        if len(found) != 1:
            fault = "has no run yet" if latest else f'has {"several runs" if found else "no run"} like "{name}"'
            raise UsageError(f"the history {fault}; to list its runs: casewatch history")
        return str(found[0][0])

    def last_sound(self, suite: str, digest: str) -> str | None:
        """The last complete, error-free run of exactly these files."""
        found = self.rows(f"""SELECT run_id FROM suites WHERE suite = {literal(suite)} AND digest = {literal(digest)}
            AND complete AND errors = 0 ORDER BY started DESC LIMIT 1""")
        return found[0][0] if found else None

    def past(self, suite: str, with_failing: bool) -> Past:
        mine = f"suite = {literal(suite)}"
        rows = self.rows(f"""
            SELECT run_id, strftime(started, '%Y-%m-%dT%H:%M:%SZ'), score, threshold, status, fresh,
                strftime(max(started) FILTER (WHERE fresh) OVER (), '%Y-%m-%dT%H:%M:%SZ')
            FROM suites WHERE {mine} AND complete ORDER BY started DESC LIMIT {_TREND}""")
        trend = tuple(Point(*row[:-1]) for row in reversed(rows))
        failing = (
            self.rows(f"""
            SELECT case_id FROM results JOIN (SELECT run_id, started FROM suites WHERE {mine} ORDER BY started DESC
                LIMIT {_TREND}) USING (run_id)
            WHERE {mine} AND (ran OR status = 'error') GROUP BY case_id
            HAVING arg_max(status, (ran, started)) != 'pass'""")
            if with_failing
            else []
        )
        previous = self._as_baseline(trend[-1], suite) if trend else None
        return Past(previous, trend, rows[0][-1] if rows else None, tuple(case_id for (case_id,) in failing))

    def _as_baseline(self, point: Point, suite: str) -> Baseline:
        summary = next(one for one in self.summary(point.run).suites if one.name == suite)
        rows = self.rows(f"""SELECT case_id, status, hash, left(output, {_OLD_OUTPUT}) FROM results
            WHERE run_id = {literal(point.run)} AND suite = {literal(suite)} AND NOT draft""")
        return Baseline("the last run", False, header_of(summary), {row[0]: Entry(*row) for row in rows})


def _suite_facts(run: Run, suite: SuiteResult) -> str:
    complete = run.scope == "full" and not any(flag.startswith("--set") for flag in run.overrides) and suite.total > 0
    scores = (suite.status, suite.score, suite.threshold, suite.total, suite.passed, suite.errors)
    fingerprints = (suite.system.fingerprint, suite.grader and suite.grader.fingerprint)
    return ", ".join(map(literal, (*scores, complete, run.fresh, suite.digest, *fingerprints)))
