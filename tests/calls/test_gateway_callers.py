"""The gateway under pytest and the Python API, with many workers, and beside `watch`."""

import asyncio
import json
import subprocess
import sys
import time

import pytest
from apps import APP, model, write_app

import casewatch


def test_the_python_api_twice_in_one_process_and_inside_an_event_loop(project, server, monkeypatch):
    write_app(project, server, cases=2)
    monkeypatch.delenv("CASEWATCH_CACHE_DIR", raising=False)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)

    async def notebook():
        return casewatch.run(root=project.root), await casewatch.run_async(root=project.root, fresh=True)

    runs = [casewatch.run(root=project.root), *asyncio.run(notebook())]

    assert [(run.status, run.calls.model) for run in runs] == [("PASS", 4), ("PASS", 0), ("PASS", 4)]
    assert [step.model for step in runs[1].suites[0].cases[0].steps] == ["small", "large"]


@pytest.mark.slow
def test_pytest_shares_the_cache(project, server):
    write_app(project, server, cases=2)
    project.write("pytest.ini", "[pytest]\ntestpaths = evals\n")  # pytest cannot take this folder's own name
    command = [sys.executable, "-m", "pytest", "-p", "casewatch", "--casewatch"]
    env = project.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True, timeout=120)

    assert done.returncode == 0, done.stdout
    assert json.loads(project.read("reports/latest/results.json"))["calls"]["model"] == 4
    assert (project.run().code, len(server.seen)) == (0, 4)


@pytest.mark.slow
def test_a_call_on_import_is_paid_for_once_by_all_workers_even_when_fresh(project, server):
    source = APP + "\nINTRO = ask('Quote', 'intro')\nopen('imports.log', 'a').write('x')"
    write_app(project, server, source, cases=16, concurrency=16)
    server.answer = lambda seen: time.sleep(0.5) or model(seen)

    assert project.run("--fresh").json["calls"]["model"] == len(server.seen) == 33
    assert len(project.read("imports.log")) > 1


def test_the_budget_holds_with_one_worker(project, server):
    write_app(project, server, system={"price": {"input": 10_000, "output": 0}}, concurrency=1)  # a dollar a call
    assert (project.run("--max-cost", "3").code, len(server.seen)) == (3, 3)


@pytest.mark.slow
def test_watch_keeps_whole_answers_and_their_steps_above_the_cache_of_calls(project, server):
    write_app(project, server, cases=2, system={"watch": ["app.py", "prompts"]})

    def count(*flags):
        done = project.run(*flags)
        assert len(done.cases["c0"]["steps"]) == 2
        return done.json["calls"]["system"], done.json["calls"]["model"]

    assert [count(), count()] == [(2, 4), (0, 0)]
    project.write("prompts/answer.txt", "Quote it.")
    assert [count(), count("--set", "system.models.large=other"), count("--fresh")] == [(2, 2), (2, 2), (2, 4)]
