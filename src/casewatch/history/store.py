"""The history, open: whole runs, and what a new run wants to know of them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import msgspec
from msgspec.structs import replace

from casewatch.core.errors import UsageError
from casewatch.core.project import make_ignored
from casewatch.core.results import Point, Result, Run
from casewatch.core.values import numeral
from casewatch.history.database import FILE, SHOWN, Connection, connect, iso, literal, set_damaged_aside
from casewatch.history.past import BEHIND, Past
from casewatch.history.pending import PLAIN, waiting
from casewatch.history.recording import add_waiting
from casewatch.storage.baseline import Baseline, Entry, make_header

_TREND = 60  # runs
_OLD_OUTPUT = 4000  # characters of the last run's outputs, which are only shown


@contextmanager
def open_history(reports: Path, notes: list[str], patience: float = 5, must_write: bool = False) -> Iterator["History"]:
    """The history, with every waiting run added. Raises UsageError where it cannot be used; `notes` gains the rest."""
    path = reports / FILE
    try:
        make_ignored(reports)
        with ExitStack() as stack:
            try:
                connection, writable = stack.enter_context(connect(path, patience, must_write, notes))
            except duckdb.Error as error:
                notes.append(set_damaged_aside(path, error))
                connection, writable = stack.enter_context(connect(path, patience, must_write, notes))
            if writable:
                notes += add_waiting(connection, reports)
            elif waiting(reports):
                notes.append(BEHIND)
            yield History(connection)
    except duckdb.Error as error:
        raise UsageError(set_damaged_aside(path, error).removesuffix(".")) from None
    except OSError as error:
        raise UsageError(f"{SHOWN} cannot be used ({error.strerror})") from None


class History:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def rows(self, sql: str) -> list[Any]:
        return self.connection.execute(sql).fetchall()

    def summary(self, run_id: str) -> Run:
        """A run without its cases."""
        ((document,),) = self.rows(f"SELECT document FROM runs WHERE run_id = {literal(run_id)}")
        return msgspec.json.decode(document, type=Run)

    def run(self, run_id: str) -> Run:
        """A run, whole, as it was recorded."""
        run = self.summary(run_id)
        return replace(run, suites=tuple(replace(suite, cases=self.cases(run_id, suite.name)) for suite in run.suites))

    def cases(self, run_id: str, suite: str) -> tuple[Result, ...]:
        where = f"run_id = {literal(run_id)} AND suite = {literal(suite)}"
        plain = ", ".join(f"{name}: {'case_id' if name == 'id' else name}" for name in PLAIN)
        # Users' values are joined as text, since `to_json` would respell their numbers.
        rows = self.rows(f"""
            SELECT concat(left(to_json({{{plain}}}), -1), ',"input":', coalesce(input::VARCHAR, 'null'),
                ',"expected":', coalesce(expected::VARCHAR, 'null'), ',"checks":[', checks, '],', substr(detail, 2))
            FROM (SELECT * FROM results WHERE {where}) LEFT JOIN (
                SELECT case_id, string_agg(concat(
                    left(to_json({{name: name, passed: passed, skipped: skipped, score: score, reason: reason}}), -1),
                    ',"expected":', coalesce(expected::VARCHAR, 'null'), '}}'), ',' ORDER BY position) AS checks
                FROM checks WHERE {where} GROUP BY case_id
            ) USING (case_id) ORDER BY position
        """)
        decode = msgspec.json.Decoder(Result, float_hook=numeral).decode
        return tuple(decode(document) for (document,) in rows)

    def find(self, name: str | None) -> str:
        """The id of the last run, of the last with the suite `name`, or of the one whose id starts or ends with it."""
        if found := self.rows(f"SELECT run_id FROM suites WHERE suite = {literal(name)} ORDER BY started DESC LIMIT 1"):
            return str(found[0][0])
        latest = name in (None, "latest")
        where = "true" if latest else f"starts_with(run_id, {literal(name)}) OR ends_with(run_id, {literal(name)})"
        found = self.rows(f"SELECT run_id FROM runs WHERE {where} ORDER BY started DESC LIMIT {1 if latest else 2}")
        if len(found) != 1:
            fault = "has no run yet" if latest else f'has {"several runs" if found else "no run"} like "{name}"'
            raise UsageError(f"the history {fault}; to list its runs and their suites: casewatch history")
        return str(found[0][0])

    def last_error_free(self, suite: str, digest: str) -> str | None:
        """The last complete, error-free run of exactly these files."""
        found = self.rows(f"""SELECT run_id FROM suites WHERE suite = {literal(suite)} AND digest = {literal(digest)}
            AND complete AND errors = 0 ORDER BY started DESC LIMIT 1""")
        return found[0][0] if found else None

    def past(self, suite: str, with_failing: bool) -> Past:
        mine = f"suite = {literal(suite)}"
        rows = self.rows(f"""
            SELECT run_id, {iso("started")}, score, threshold, status, fresh,
                {iso("max(started) FILTER (WHERE fresh) OVER ()")}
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
        return Baseline("the last run", False, make_header(summary), {row[0]: Entry(*row) for row in rows})
