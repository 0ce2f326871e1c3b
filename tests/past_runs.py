"""Histories for tests: one real run, told again with other dates and verdicts, and imported."""

import copy
from datetime import UTC, datetime, timedelta

import duckdb


def query(project, sql, file="reports/history.duckdb"):
    with duckdb.connect(project.root / file, read_only=True) as db:
        return db.execute(sql).fetchall()


def recorded(project):
    return [run_id for (run_id,) in query(project, "SELECT run_id FROM runs ORDER BY started")]


def retold(run, days_ago, cases=None, suite=None, **facts):
    """`cases` has the changed fields of some cases, by id; `suite` and `facts` have those of the suite and the run."""
    run, started = copy.deepcopy(run), datetime.now(UTC) - timedelta(days=days_ago)
    run |= {"id": f"{started:%Y%m%d-%H%M%S}-{days_ago:06}", "started": f"{started:%Y-%m-%dT%H:%M:%SZ}", **facts}
    run["suites"][0] |= suite or {}
    for case in run["suites"][0]["cases"]:
        case |= (cases or {}).get(case["id"], {})
    return run


def remember(project, *runs):
    done = project.casewatch("history", "import", *(project.write(f"past/{run['id']}.json", run) for run in runs))
    assert done.code == 0, done.text
