"""Adding runs to the database, each in one transaction, from the files that `pending` writes."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import msgspec

from casewatch.core.results import Run, SuiteResult
from casewatch.core.values import encode
from casewatch.history.database import Connection, literal
from casewatch.history.pending import COLUMNS, VERSION, Head, waiting

BAD_RUN = (msgspec.DecodeError, UnicodeError)
BAD_ROWS = (duckdb.InvalidInputException, duckdb.ConstraintException, duckdb.ConversionException)


class Newer(Exception):
    """A waiting run is in a format that this version does not know."""


class _Version(msgspec.Struct):
    version: int


@contextmanager
def transaction(connection: Connection) -> Iterator[None]:
    connection.begin()
    try:
        yield
    except BaseException:
        with suppress(duckdb.Error):  # a fatal error has ended it already
            connection.rollback()
        raise
    connection.commit()


def add_waiting(connection: Connection, reports: Path) -> list[str]:
    """Gives a note for each file that could not be added."""
    notes = []
    for file in waiting(reports):
        try:
            add(connection, file)
            file.unlink()
        except Newer:
            notes.append(f"reports/pending/{file.name} was written by a newer casewatch, and waits for that.")
        except (*BAD_RUN, *BAD_ROWS):
            file.rename(file.with_suffix(".damaged"))
            notes.append(f"reports/pending/{file.name} is damaged, and is kept there as {file.stem}.damaged.")
    return notes


def add(connection: Connection, file: Path) -> bool:
    """False where the history has this run already."""
    with file.open("rb") as lines:
        if msgspec.json.decode(first := lines.readline(), type=_Version).version > VERSION:
            raise Newer
        run = msgspec.json.decode(first, type=Head).run
        longest = max(len(first), max(map(len, lines), default=0))
    run_id, started = literal(run.id), f"CAST({literal(run.started.rstrip('Z'))} AS TIMESTAMP)"
    if connection.execute(f"SELECT 1 FROM runs WHERE run_id = {run_id}").fetchall():
        return False
    facts = map(literal, (run.status, run.scope, run.fresh, run.commit, encode(run).decode()))
    columns = ", ".join(f'"{name}": {literal(kind)}' for name, kind in COLUMNS.items())
    source = f"""read_json({literal(glob.escape(str(file)))}, format = 'newline_delimited',
        columns = {{{columns}}}, hive_partitioning = false, maximum_object_size = {longest + 2**20})"""
    suites = "".join(
        f"INSERT INTO suites VALUES ({run_id}, {literal(suite.name)}, {started}, {_suite_facts(run, suite)});"
        for suite in run.suites
    )
    with transaction(connection):
        connection.execute(f"""
            INSERT INTO runs VALUES ({run_id}, {started}, {", ".join(facts)});
            {suites}
            INSERT INTO results
            SELECT {run_id}, suite, id, position, status, score, draft, flaky, critical, ran, tags, hash,
                input, nullif(expected, 'null'), output, error, latency_ms, cost, detail
            FROM {source} WHERE suite IS NOT NULL;
            INSERT INTO checks
            SELECT {run_id}, suite, id, position, c.name, c.passed, c.skipped, c.score, c.reason,
                nullif(c.expected, 'null')
            FROM (SELECT suite, id, unnest(checks) AS c, unnest(range(len(checks))) AS position FROM {source});
        """)
    return True


def _suite_facts(run: Run, suite: SuiteResult) -> str:
    complete = run.scope == "full" and not any(flag.startswith("--set") for flag in run.overrides) and suite.total > 0
    scores = (suite.status, suite.score, suite.threshold, suite.total, suite.passed, suite.errors)
    fingerprints = (suite.system.fingerprint, suite.grader and suite.grader.fingerprint)
    return ", ".join(map(literal, (*scores, complete, run.fresh, suite.digest, *fingerprints)))
