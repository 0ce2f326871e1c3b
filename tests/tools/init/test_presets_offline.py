"""The presets, laid into one project together."""

import math
import re
import runpy
import shutil
import subprocess
import sys

import pytest

from casewatch.core.project import kit

PRESETS = kit() / "presets"
FAILING = {
    "agent": ["refunds/changed-mind"],
    "image2meta": ["touching-twins"],
    "query2rank": ["0306271673d4", "d35dedb8d2cc"],
    "text2json": ["ampersand", "discount"],
}


def lay(project, *names):
    for name in names:
        shutil.copytree(PRESETS / name / "evals" / name, project.root / "evals" / name)


def edit(project, name, old, new):
    assert old in project.read(name)
    project.write(name, project.read(name).replace(old, new))


def test_each_preset_keeps_to_its_own_folder():
    for name in (*FAILING, "rag"):
        assert {path.name for path in (PRESETS / name).iterdir()} == {"_about.txt", "evals"}
        assert [path.name for path in (PRESETS / name / "evals").iterdir()] == [name]


@pytest.mark.slow
def test_all_are_green_with_known_failures_then_cached_and_a_worse_system_blocks(project):
    lay(project, *FAILING)

    first = project.run()

    assert (first.code, first.json["notes"]) == (0, []), first.text
    suites = first.json["suites"]
    assert {s["name"]: sorted(c["id"] for c in s["cases"] if c["status"] != "pass") for s in suites} == FAILING
    assert all(suite["minimums"] for suite in suites)
    assert project.run().json["calls"]["system"] == 0

    edit(project, "evals/agent/_app/agent.py", "numbers[-1]", "numbers[0]")
    edit(project, "evals/image2meta/_app/detect.py", "max(xs) + 1", "max(xs) + 9")
    edit(project, "evals/query2rank/_app/search.py", "most_common(5)", "most_common(1)")
    edit(project, "evals/text2json/_app/extract.py", "found[1] if", "found[1].title() if")
    worse = project.run().json["reasons"]

    assert {reason["suite"] for reason in worse if reason["code"] == "metric_below_minimum"} == FAILING.keys()


def reader(seen):
    """It searches with the corpus's words, and answers with the first page that it is given."""
    if "Rewrite" in seen.body["messages"][0]["content"]:
        return seen.text.replace("hire a bike", "rent a city bicycle").replace("cost", "")
    return "I don’t know." if "founded" in seen.text else seen.text.splitlines()[1]


@pytest.mark.slow
def test_rag_needs_no_key_for_a_local_server_and_pays_only_for_the_step_that_changed(project, server):
    server.answer = reader
    project.env |= {"OPENAI_BASE_URL": server.url, "RAG_MODEL": "local"}
    assert "OPENAI_BASE_URL" in project.casewatch("init", "rag").out

    first = project.run()

    assert (first.code, first.suite["passed"], first.json["notes"]) == (0, 8, []), first.text
    assert [seen.body["model"] for seen in server.seen] == ["local"] * 16
    assert project.run().json["calls"]["model"] == 0

    edit(project, "evals/rag/_app/prompts/answer.txt", "one short sentence", "two sentences")
    assert project.run().json["calls"]["model"] == 8

    edit(project, "evals/rag/_app/bot.py", "-len(wanted", "len(wanted")
    worse = project.run()
    assert worse.code == 1
    assert [check["passed"] for check in worse.cases["returns"]["checks"]] == [True, False, False]


def test_the_search_over_http_as_its_comment_says(project):
    lay(project, "query2rank")
    command = [sys.executable, "evals/query2rank/_app/search.py", "--serve", "0"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            url = server.stdout.readline().decode().strip()
            settings = re.sub(r"  command: .*\n|# (?=http:|version:)", "", project.read("evals/query2rank/_suite.yaml"))
            project.write("evals/query2rank/_suite.yaml", settings.replace("http://127.0.0.1:8765/search", url))
            done = project.run()
        finally:
            server.kill()

    assert (done.code, done.suite["passed"], done.suite["system"]["name"][:4]) == (0, 10, "http"), done.text
    assert math.isclose(done.suite["metrics"]["mrr"], (8 + 1 / 2 + 1 / 3) / 12)
    assert project.run().json["calls"] == {"system": 0, "grader": 0, "model": 0, "cached": 12}


def test_the_detector_undoes_each_of_pngs_filters():
    unfiltered = runpy.run_path(str(PRESETS / "image2meta/evals/image2meta/_app/detect.py"))["unfiltered"]
    above = bytes([0, 0, 0, 10, 20, 30, 40, 20, 10])
    rows = [list(unfiltered(bytes([kind, 2, 2, 2, 1, 1, 255]), above)[3:]) for kind in range(5)]
    assert rows == [
        [2, 2, 2, 1, 1, 255],
        [2, 2, 2, 3, 3, 1],
        [12, 22, 32, 41, 21, 9],
        [7, 12, 17, 24, 17, 12],
        [12, 22, 32, 41, 23, 9],
    ]
