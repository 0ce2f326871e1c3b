"""`casewatch.run` and `casewatch.run_async`."""

import asyncio
import json
import signal
import subprocess
import sys
import threading

import pytest

import casewatch


@pytest.fixture
def suite(project, monkeypatch):
    monkeypatch.delenv("CASEWATCH_CACHE_DIR", raising=False)
    project.python_suite(gate={"threshold": 0.5})
    project.case("good", input="a", exact="a", tags="fast")
    project.case("bad", input="b", exact="c")
    return project


def test_it_gives_the_typed_run_prints_nothing_and_shares_the_cache(suite, capfd):
    run = casewatch.run(root=suite.root)

    assert isinstance(run, casewatch.Run)
    assert (run.status, run.exit_code, run.suites[0].score, run.calls.system) == ("PASS", 0, 0.5, 2)
    assert capfd.readouterr() == ("", "")
    assert json.loads(suite.read("reports/latest/results.json"))["id"] == run.id
    assert suite.run().json["calls"]["cached"] == 2
    baseline = suite.write("old.json", suite.read("reports/latest/results.json"))
    stricter = casewatch.run("s", root=suite.root, settings={"gate.threshold": "60%"}, baseline=str(baseline))
    assert (stricter.status, stricter.suites[0].comparison.baseline) == ("BLOCK", "old.json")


def test_both_forms_inside_a_running_event_loop(suite):
    async def notebook():
        by_tag = casewatch.run(root=suite.root, tags="fast")
        return by_tag, await casewatch.run_async(suite.root / "evals/s/bad.yaml", root=suite.root)

    runs = asyncio.run(notebook())

    assert [(run.scope, run.status, run.suites[0].total) for run in runs] == [
        ("filtered", "PASS", 1),
        ("filtered", "BLOCK", 1),
    ]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"repeat": 0}, "repeat"),
        ({"max_cost": float("nan")}, "max_cost"),
        ({"approved": "no"}, "approved"),
        ({"shard": (3, 2)}, "shard"),
        ({"root": "no-such-folder"}, "no-such-folder"),
        ({"settings": {"gate.treshold": 1}}, 'did you mean "threshold"'),
    ],
)
def test_bad_configuration_raises(suite, arguments, said):
    with pytest.raises(casewatch.UsageError, match=said):
        casewatch.run(**{"root": suite.root} | arguments)


def test_a_misspelt_argument_is_not_ignored(suite):
    with pytest.raises(TypeError, match='did you mean "tags"'):
        casewatch.run(root=suite.root, tag="fast")


def test_the_arguments_are_the_options_of_the_command():
    from casewatch.api import Arguments
    from casewatch.runner.options import Options

    assert Arguments.__optional_keys__ - {"root"} == set(Options.__struct_fields__) - {"targets"}


def hanging(project, server):
    """A suite whose system never answers, and an event that is set once it has been asked."""
    asked = threading.Event()
    server.answer = lambda seen: asked.set() or server.closing.wait() and ""  # noqa: RUF021
    project.suite(system={"http": {"url": server.url}})
    project.case("a", input="a", exact="a")
    return asked


def interrupted(project):
    return "interrupted" in [r["code"] for r in json.loads(project.read("reports/latest/results.json"))["reasons"]]


@pytest.mark.parametrize(("number", "raised"), [(signal.SIGINT, True), (signal.SIGTERM, False)])
def test_a_signal_takes_its_course_once_the_reports_are_written(project, server, number, raised):
    asked = hanging(project, server)
    program = "import asyncio, casewatch\nasync def main(): casewatch.run(); print('went on')\nasyncio.run(main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], cwd=project.root, env=project.env, **pipes) as process:
        assert asked.wait(60)
        process.send_signal(number)
        out, err = process.communicate(timeout=30)

    assert (process.returncode, out, "KeyboardInterrupt" in err) == (-number, "", raised), err
    assert interrupted(project)


def test_cancelling_stops_the_run_and_writes_the_reports(project, server):
    asked = hanging(project, server)

    async def cancelled():
        task = asyncio.create_task(casewatch.run_async(root=project.root))
        await asyncio.to_thread(asked.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return interrupted(project)

    assert asyncio.run(cancelled())


def test_importing_the_package_and_the_plugin_imports_nothing_else():
    program = """
import sys
before = set(sys.modules)
import casewatch
print(*set(sys.modules) - before)
import pytest
before = set(sys.modules)
import casewatch.pytest_plugin
print(*set(sys.modules) - before)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["casewatch", "casewatch.pytest_plugin"]
