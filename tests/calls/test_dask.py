"""A real scheduler and two worker processes on loopback."""

import json
import shutil
import subprocess
import sys
import time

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


def test_a_cluster_gives_a_local_runs_results_though_a_worker_is_killed(project, tmp_path):
    project.python_suite(APP, gate={"threshold": 0.5, "max_errors": 1})
    rows = [{"id": n, "input": f"q{n}", "exact": f"Q{n}" if n % 5 else "other"} for n in range(30)]
    project.write("evals/s/all.jsonl", "\n".join(map(json.dumps, rows)))
    copies = [shutil.copytree(project.root, tmp_path / f"copy{n}") for n in (1, 2)]
    address_file, env = tmp_path / "scheduler.json", project.env | {"KILL_ONCE_": str(tmp_path / "killed")}
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        address_file,
    ]

    def start(role, folder, *flags):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *common, *flags]
        return subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    processes = [start("scheduler", tmp_path, "--port", "0")]
    try:
        assert any((address_file.exists() and address_file.read_text()) or time.sleep(0.1) for _ in range(600))
        processes += [start("worker", copy, "--no-nanny", "--nthreads", "2") for copy in copies]
        for worker in processes[1:]:
            assert any("Registered to" in line for line in worker.stderr)
        address = json.loads(address_file.read_text())["address"]

        (copies[1] / "app.py").write_text("def answer(text):\n    return 'other'")
        refused = project.run("--dask", address)
        assert (refused.code, "differs in app.py" in refused.json["reasons"][0]["message"]) == (3, True), refused.text
        shutil.copy(project.root / "app.py", copies[1])

        remote = project.run("--dask", address)
        assert [worker.poll() for worker in processes[1:]].count(-9) == 1
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    assert not (project.root / "answered.log").exists()
    assert project.run().json["calls"] == {"system": 1, "grader": 0, "model": 0, "cached": 29}

    local = project.run("--fresh")

    assert (remote.code, remote.suite["score"]) == (local.code, local.suite["score"]) == (0, 23 / 30)
    for name, case in local.cases.items():
        assert [remote.cases[name][key] for key in ("status", "output", "error")] == [
            case[key] for key in ("status", "output", "error")
        ]
