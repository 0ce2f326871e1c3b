"""A real scheduler and two worker processes on loopback."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from apps import model, write_app

APP = """
import os, signal
DASK_WORKER = os.getppid()  # at import, since a call may run in a fork
def answer(text):
    if text == "q7" and "KILL_ONCE" "_" in os.environ:
        try:
            os.mkdir(os.environ["KILL_ONCE" "_"])
            os.kill(DASK_WORKER, signal.SIGKILL)
        except FileExistsError:
            pass
    open("answered.log", "a").write(text + "\\n")
    assert text != "q3"
    return text.upper()
"""


@contextmanager
def cluster(copies, env):
    """Gives its address and its workers, one in each copy of the project."""
    address_file = copies[0].parent / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def start(role, folder, *flags):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *common, "--scheduler-file", address_file]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*command, *flags], cwd=folder, env=env, **pipes)

    processes = [start("scheduler", address_file.parent, "--port", "0")]
    try:
        assert any((address_file.exists() and address_file.read_text()) or time.sleep(0.1) for _ in range(600))
        processes += [start("worker", copy, "--no-nanny", "--nthreads", "2") for copy in copies]
        for worker in processes[1:]:
            assert any("Registered to" in line for line in worker.stderr)
        yield json.loads(address_file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_a_cluster_gives_a_local_runs_results_though_a_worker_is_killed(project, tmp_path):
    project.python_suite(APP, gate={"threshold": 0.5, "max_errors": 1})
    rows = [{"id": n, "input": f"q{n}", "exact": f"Q{n}" if n % 5 else "other"} for n in range(30)]
    project.write("evals/s/all.jsonl", "\n".join(map(json.dumps, rows)))
    copies = [shutil.copytree(project.root, tmp_path / f"copy{n}") for n in (1, 2)]

    with cluster(copies, project.env | {"KILL_ONCE_": str(tmp_path / "killed")}) as (address, workers):
        (copies[1] / "app.py").write_text("def answer(text):\n    return 'other'")
        refused = project.run("--dask", address)
        assert (refused.code, "differs in app.py" in refused.json["reasons"][0]["message"]) == (3, True), refused.text
        shutil.copy(project.root / "app.py", copies[1])

        remote = project.run("--dask", address)
        assert [worker.poll() for worker in workers].count(-9) == 1
    assert not (project.root / "answered.log").exists()
    assert project.run().json["calls"] == {"system": 1, "grader": 0, "model": 0, "cached": 29}

    local = project.run("--fresh")

    assert (remote.code, remote.suite["score"]) == (local.code, local.suite["score"]) == (0, 23 / 30)
    for name, case in local.cases.items():
        assert [remote.cases[name][key] for key in ("status", "output", "error")] == [
            case[key] for key in ("status", "output", "error")
        ]


@pytest.mark.slow
def test_an_applications_calls_are_cached_on_the_workers_and_counted_here(project, server, tmp_path):
    write_app(project, server, cases=8, system={"price": {"input": 10_000, "output": 0}})  # a dollar a call
    copies = [shutil.copytree(project.root, tmp_path / f"copy{n}") for n in (1, 2)]

    def run(*flags):
        before, done = len(server.seen), project.run("--dask", address, *flags)
        assert done.json["calls"]["model"] == len(server.seen) - before, done.text
        return done

    with cluster(copies, project.env) as (address, workers):
        # The first trial is then cached, and says nothing of what the others cost.
        assert [run("s/c0").code, run("--max-cost", "3").json["calls"]["model"]] == [0, 2]
        runs = [run(), run("--concurrency", "1"), run("--fresh")]
        assert [(one.code, one.json["calls"]["model"]) for one in runs] == [(0, 12), (0, 0), (0, 16)]
        assert [(step["model"], step["cached"]) for step in runs[1].cases["c1"]["steps"]] == [
            ("small", True),
            ("large", True),
        ]

        server.answer = lambda seen: "no such topic"  # so each trial pays for one step, and then fails
        assert run("--fresh", "--max-cost", "3").json["calls"]["model"] == 3

        server.answer = lambda seen: workers[0].kill() or model(seen)  # while trials wait for that very worker
        assert project.run("--dask", address, "--fresh").code == 0
