"""Adding runs to the database, each in one transaction, from the files that `pending` writes."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import msgspec

from casewatch.history.database import Connection, literal
from casewatch.history.pending import waiting
from casewatch.results import Result, Run, SuiteResult
from casewatch.values import encode

BAD_RUN = (msgspec.DecodeError, KeyError, UnicodeError)
BAD_ROWS = (duckdb.InvalidInputException, duckdb.ConstraintException, duckdb.ConversionException)

_OWN_COLUMNS = {
    **dict.fromkeys(("suite", "id", "status", "hash", "output", "error"), "VARCHAR"),
    **dict.fromkeys(("draft", "flaky", "critical", "ran"), "BOOLEAN"),
    **dict.fromkeys(("score", "latency_ms", "cost"), "DOUBLE"),
    **dict.fromkeys(("input", "expected"), "JSON"),
    "position": "INTEGER",
    "tags": "VARCHAR[]",
    "checks": "STRUCT(name VARCHAR, passed BOOLEAN, skipped BOOLEAN, score DOUBLE, reason VARCHAR, expected JSON)[]",
}
_DETAIL = [name for name in Result.__struct_fields__ if name not in _OWN_COLUMNS]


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
        except (*BAD_RUN, *BAD_ROWS):
            file.rename(file.with_suffix(".damaged"))
            notes.append(f"reports/pending/{file.name} is damaged, and is kept there as {file.stem}.damaged.")
    return notes


def add(connection: Connection, file: Path) -> bool:
    """False where the history has this run already."""
    with file.open("rb") as lines:
        run = msgspec.json.decode(first := lines.readline(), type=dict[str, Run])["run"]
        longest = max(len(first), max(map(len, lines), default=0))
    run_id, started = literal(run.id), f"CAST({literal(run.started.rstrip('Z'))} AS TIMESTAMP)"
    if connection.execute(f"SELECT 1 FROM runs WHERE run_id = {run_id}").fetchall():
        return False
    facts = map(literal, (run.status, run.scope, run.fresh, run.commit, encode(run).decode()))
    kinds = _OWN_COLUMNS | dict.fromkeys(_DETAIL, "JSON")
    columns = ", ".join(f'"{name}": {literal(kind)}' for name, kind in kinds.items())
    detail = ", ".join(f"""',"{name}":' || "{name}\"""" for name in _DETAIL)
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
            SELECT {run_id}, suite, id, position, status, score, draft, flaky, coalesce(critical, false),
                coalesce(ran, true), tags, hash, input, expected, output, error, latency_ms, cost,
                '{{' || substr(concat({detail}), 2) || '}}'
            FROM {source} WHERE suite IS NOT NULL;
            INSERT INTO checks
            SELECT {run_id}, suite, id, position, c.name, c.passed, coalesce(c.skipped, false), c.score, c.reason,
                c.expected
            FROM (SELECT suite, id, unnest(checks) AS c, unnest(range(len(checks))) AS position FROM {source});
        """)
    return True


def _suite_facts(run: Run, suite: SuiteResult) -> str:
    complete = run.scope == "full" and not any(flag.startswith("--set") for flag in run.overrides) and suite.total > 0
    scores = (suite.status, suite.score, suite.threshold, suite.total, suite.passed, suite.errors)
    fingerprints = (suite.system.fingerprint, suite.grader and suite.grader.fingerprint)
    return ", ".join(map(literal, (*scores, complete, run.fresh, suite.digest, *fingerprints)))
