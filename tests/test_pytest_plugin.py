"""`pytest --casewatch`, in a process of its own."""

import json
import re
import subprocess
import sys

import pytest
from projects import Done


@pytest.fixture
def suite(project):
    project.python_suite(gate={"threshold": 0.5})
    project.case("build/good", input="a", exact="a", tags="quick")
    project.write("evals/s/rows.csv", "id,input,exact\nbad,asked for,wanted\n")
    project.case("drafts/idea", input="c", exact="d")
    project.write("pytest.ini", "[pytest]\ntestpaths = tests\n")
    project.write("tests/test_own.py", "def test_own():\n    pass\n")
    return project


def run_pytest(project, *arguments):
    """What happened, and each test's outcome by its name. Other installed plugins are left out, for speed."""
    command = [sys.executable, "-m", "pytest", "-p", "casewatch", "-v", "-rs", *arguments]
    env = project.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True, timeout=120)
    outcomes = dict(re.findall(r"(?m)::(\S+) (PASSED|FAILED|XFAIL|SKIPPED)", done.stdout))
    return Done(done.returncode, done.stdout, done.stderr), outcomes


def results(project):
    return json.loads(project.read("reports/latest/results.json"))


def test_it_is_silent_unless_asked(suite):
    suite.write("evals/s/broken.yaml", "asert: 1")

    done, outcomes = run_pytest(suite, ".")

    assert (done.code, outcomes) == (0, {"test_own": "PASSED"})
    assert not (suite.root / "reports").exists()


def test_what_the_gate_allows_is_xfail_so_the_exit_code_is_the_verdict(suite):
    done, outcomes = run_pytest(suite, "--casewatch", "--strict-markers")

    assert done.code == 0, done.text
    assert outcomes == {"test_own": "PASSED", "gate": "PASSED", "build/good": "PASSED", "bad": "XFAIL", "idea": "XFAIL"}
    assert not results(suite)["partial"]
    assert suite.run().json["calls"] == {"system": 0, "grader": 0, "model": 0, "cached": 3}


def test_a_red_gate_fails_with_its_cases_which_explain_themselves(suite):
    suite.python_suite(gate={"threshold": 0.9})

    done, outcomes = run_pytest(suite, "--casewatch", "evals")

    assert (done.code, outcomes) == (1, {"gate": "FAILED", "build/good": "PASSED", "bad": "FAILED", "idea": "XFAIL"})
    assert "BLOCK: the score is 50%, under the threshold of 90%" in done.out
    assert "input     asked for\nexpected  wanted\nactual    asked for\n" in done.out


@pytest.mark.slow
def test_a_selection_runs_only_itself_and_leaves_the_gate_unjudged(suite):
    done, outcomes = run_pytest(suite, "--casewatch", "-k", "bad or gate")

    assert (done.code, outcomes) == (1, {"gate": "SKIPPED", "bad": "FAILED"})
    assert "the gate was not judged" in done.out
    assert (results(suite)["scope"], results(suite)["calls"]["system"]) == ("filtered", 1)

    done, outcomes = run_pytest(suite, "--casewatch", "-k", "quick or drafts")

    assert (done.code, outcomes) == (0, {"build/good": "PASSED", "idea": "XFAIL"})


def test_the_gate_alone_runs_its_whole_suite_and_errors_are_red(suite):
    suite.python_suite("def answer(text):\n    raise OSError('down')\n", gate={"threshold": 0.5})

    done, outcomes = run_pytest(suite, "--casewatch", "evals/s/_suite.yaml::gate")

    assert (done.code, outcomes) == (1, {"gate": "FAILED"})
    assert "ERROR: 2 cases could not be judged" in done.out


def test_a_load_error_is_red_even_where_its_case_is_not_selected(suite):
    assert suite.run().code == 0
    suite.write("evals/s/broken.yaml", "input: a\nasert: [json]\n")

    done, outcomes = run_pytest(suite, "--casewatch", "-k", "good")

    assert (done.code, outcomes) == (4, {})
    assert 'evals/s/broken.yaml:2: unknown key "asert"' in done.err
    assert results(suite)["status"] == "ERROR"


def test_xdist_is_refused(suite):
    done, _ = run_pytest(suite, "--casewatch", "-p", "xdist", "-n", "2")

    assert done.code == 4
    assert "add -n 0" in done.err
