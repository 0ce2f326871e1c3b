"""The cache saves calls, and never keeps a green that the system would no longer give."""

import os
import pickle
import py_compile
import shutil
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing

import msgspec
import pytest
from model_server import Raw
from projects import Project

from casewatch.calls.fingerprint import fingerprint
from casewatch.core.project import Project as Place
from casewatch.core.settings import System
from casewatch.systems import connect

SCRIPT = """
import json, os, sys
from lib import words
def answer(text):
    return words.WORD + open("data/suffix.txt").read() + os.environ.get("MOOD", "")
if __name__ == "__main__":
    print(answer(json.load(sys.stdin)["input"]))
"""


@pytest.mark.parametrize(
    "system", [{"python": "bot.py:answer"}, {"python": "bot:answer"}, {"command": [sys.executable, "bot.py"]}]
)
@pytest.mark.slow
def test_whatever_decides_an_answer_is_part_of_the_key(project, system):
    project.write("bot.py", SCRIPT)
    project.write("lib/words.py", "from .deep import WORD")
    project.write("lib/deep.py", "WORD = 'yes'")
    project.write("data/suffix.txt", "")
    project.suite(system={**system, "watch": "data/**"})
    project.case("a", input="q", exact="yes")

    def calls(**env):
        done = project.run(env=env)
        return done.json["calls"]["system"], done.cases["a"]["output"]

    assert calls() == (1, "yes")
    project.write("unrelated.py", "")
    assert calls(UNRELATED="1", MY_API_KEY="whatever-key") == (0, "yes")
    assert calls(MOOD="!") == (1, "yes!")
    project.write(
        "lib/deep.py", "WORD = 'yep' "
    )  # another size, or a command would run its bytecode of the same second
    assert calls() == (1, "yep")
    project.write("data/suffix.txt", "?")
    assert calls() == (1, "yep?")
    project.write("uv.lock", "newer")
    assert "uv.lock changed" in project.casewatch("run", "--dry-run").out
    assert calls() == (1, "yep?")
    project.write("bot.py", SCRIPT.replace("words.WORD", "'no'"))
    assert calls() == (1, "no?")


def test_an_edit_that_python_would_miss_is_run(project):
    project.python_suite("def answer(_): return 'yes'")
    project.case("a", input="q", exact="yes")
    py_compile.compile(project.root / "app.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    project.write("app.py", "def answer(_): return 'nay'")

    assert project.run().code == 1


BOT = {"python": "bot.py:answer", "watch": "data.txt"}
SERVICE = {"http": {"url": "http://127.0.0.1:9", "body": {"style": "${PROMPT_KEY}"}}, "version": "1"}


@pytest.mark.parametrize(
    ("system", "files", "part"),
    [
        (BOT, {"bot.py": "class S(BaseSettings):\n    tone: str"}, "$TONE"),
        (BOT, {"bot.py": "os.environ[f'APP_{name}']"}, "$APP_MODE"),
        (BOT, {"bot.py": "import anthropic"}, "$ANTHROPIC_BASE_URL"),
        (BOT, {"bot.py": "PROMPT_KEY, APP_TOKEN"}, "$PROMPT_KEY"),
        (SERVICE, {}, "$PROMPT_KEY"),
        (SERVICE | {"watch_env": ["TONE"]}, {}, "$TONE"),
        (BOT | {"python": "back/app/bot.py:f"}, {"back/app/bot.py": "import core", "back/core.py": ""}, "back/core.py"),
        (BOT | {"python": "inner:f"}, {"libs/inner.py": ""}, "libs/inner.py"),
        ({"command": "uv run python -m bot", "watch": "data.txt"}, {"bot.py": ""}, "bot.py"),
        (
            {"command": "node bot.js", "watch": "data.txt"},
            {"bot.js": "require('./lib')", "lib/index.js": "import {x} from '../deep.js'", "deep.ts": ""},
            "deep.ts",
        ),
    ],
)
def test_the_fingerprint_follows_what_applications_read(project, system, files, part):
    for name, text in (files | {"data.txt": ""}).items():
        project.write(name, text)
    env = dict.fromkeys(("TONE", "APP_MODE", "ANTHROPIC_BASE_URL", "PROMPT_KEY", "UNRELATED"), "friendly")
    place = Place(project.root, env | {"PYTHONPATH": "libs", "APP_TOKEN": "Zq7Xw9Lm2Vb5"})
    settings = msgspec.convert(system, System)

    parts = fingerprint(settings, connect(settings, place), place)

    assert part in parts
    assert not parts.keys() & {"$UNRELATED", "$APP_TOKEN"}


def test_replies_from_a_file_edited_during_the_run_are_not_kept_for_the_old_file(project):
    project.write("app.py", "def answer(_):\n    open('word.txt', 'w').write('new')\n    return 'new'")
    project.suite(system={"python": "app.py:answer", "watch": "word.txt"})
    project.case("a", input="q", exact="new")

    for _ in range(2):
        project.write("word.txt", "old")
        done = project.run()
        assert done.json["calls"]["system"] == 1
        assert "word.txt changed during the run" in done.json["notes"][0]


def test_a_system_that_is_not_cached_says_what_to_add(project, server):
    server.answer = lambda seen: Raw('"q"')
    project.case("a", input="q", exact="q")
    project.suite(system={"http": {"url": server.url}})
    assert "add `version:" in project.casewatch("run").out
    assert project.run().json["calls"]["system"] == 1

    project.suite(system={"http": {"url": server.url}, "version": "${SHA}"})
    assert [project.run(env={"SHA": sha}).json["calls"]["system"] for sha in "aab"] == [1, 0, 1]


def test_edits_cost_only_the_calls_that_they_must(project, server):
    project.model_suite(server)
    project.case("a", input="so sorry", rubric=["Says sorry"])
    project.case("twin", input="so sorry", rubric=["Says sorry"])
    assert project.run().json["calls"] == {"system": 1, "grader": 1, "model": 0, "cached": 2}

    project.case("a", input="so sorry", rubric=["Says sorry"], tags="new", assert_=[{"contains": "so"}])
    assert project.run().json["calls"] == {"system": 0, "grader": 0, "model": 0, "cached": 4}
    project.case("a", input="so sorry", rubric=["Says so"])
    assert project.run().json["calls"] == {"system": 0, "grader": 1, "model": 0, "cached": 3}
    assert project.run("--set", "cache_days=0").json["calls"]["system"] == 1


@pytest.mark.parametrize(("reply", "code"), [("wrong", 1), (Raw({"error": {"message": "retired"}}, 404), 3)])
def test_a_red_fresh_run_stays_red(project, server, reply, code):
    project.model_suite(server)
    project.case("a", input="q", exact="q")
    assert project.run().code == 0
    server.answer = lambda seen: reply

    assert [project.run(*flags).code for flags in ([], ["--fresh"], [])] == [0, code, code]


def test_a_cache_serves_another_clone_with_no_key_and_without_importing_openai(project, server, tmp_path):
    project.suite(system={"openai": {"model": "m", "base_url": server.url, "api_key_env": "MY_KEY"}})
    project.case("a", input="q", exact="q")
    assert "MY_KEY" in project.run(env={"MY_KEY": ""}).json["reasons"][0]["message"]
    assert project.run(env={"MY_KEY": "sk-0123456789"}).code == 0
    clone = Project(shutil.copytree(project.root, tmp_path / "clone"))

    process = clone.start("run", python=("-X", "importtime"))
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}

    assert (process.returncode, len(server.seen)) == (0, 1)
    assert "yaml" in imported
    assert not imported & {"openai", "aiohttp", "duckdb", "genai_prices"}


def test_size_clear_and_moving_the_cache(project, tmp_path):
    project.env["CASEWATCH_CACHE_DIR"] = str(tmp_path / "elsewhere")
    project.python_suite()
    project.case("a", input="q", exact="q")
    project.run()

    assert project.casewatch("cache", "--json").json["entries"] > 0
    assert project.casewatch("cache", "clear", "--json").json["entries"] == 0
    assert project.run().json["calls"]["system"] == 1
    assert not (project.root / ".casewatch").exists()


class Plants:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("harm", ["truncate", "garble", "pickle", "file"])
def test_a_damaged_or_planted_cache_is_only_misses(project, tmp_path, harm):
    project.python_suite()
    project.case("a", input="q", exact="q")
    project.run()
    store, victim = project.root / ".casewatch/cache/cache.db", project.write("victim.txt", "keep")
    if harm == "truncate":
        os.truncate(store, 5000)
    else:
        with closing(sqlite3.connect(store)) as db, db:
            row = (4, None, pickle.dumps(Plants(str(tmp_path / "ran")))) if harm == "pickle" else (2, str(victim), None)
            row = (1, None, b'{"output": "\xff"}') if harm == "garble" else row
            db.execute("UPDATE Cache SET mode = ?, filename = ?, value = ?", row)
            db.execute("INSERT INTO Settings VALUES ('_directory', '/'), ('disk_other', 1), ('sqlite_x y', 1)")

    done = project.run()

    assert (done.code, done.json["calls"]["system"], len(done.json["notes"])) == (0, 1, 1), done.text
    assert not (tmp_path / "ran").exists()
    assert victim.read_text() == "keep"
    assert project.run().json["calls"]["system"] == 0


def test_a_cache_that_cannot_be_opened_costs_only_calls(project):
    project.python_suite()
    project.case("a", input="q", exact="q")
    project.write(".casewatch", "a file in the way")

    done = project.run()

    assert (done.code, "cannot be written" in done.json["notes"][0]) == (0, True)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
@pytest.mark.slow
def test_an_interrupted_run_keeps_what_it_paid_for(project, server, number, code):
    stalled = threading.Event()

    def answer(seen):
        if len(server.seen) == 6:
            stalled.set()
            server.closing.wait()
        return seen.text

    server.answer = answer
    project.model_suite(server, concurrency=1, gate={"threshold": 0.1, "max_errors": 20})
    for n in range(20):
        project.case(f"c{n}", input=f"q{n}", exact=f"q{n}")
    process = project.start("run")
    assert stalled.wait(60)

    process.send_signal(number)
    out, _ = process.communicate()

    assert process.returncode == code
    if number != signal.SIGKILL:
        assert "15 cases not run: interrupted" in out
        partial = project.casewatch("report", "--json")
        assert (partial.json["partial"], partial.json["status"], partial.suite["passed"]) == (True, "ERROR", 5)
    assert project.casewatch("accept").code == 3
    assert project.run().json["calls"] == {"system": 15, "grader": 0, "model": 0, "cached": 5}


def test_latency_is_kept_and_the_age_of_a_reply_is_shown(project, server):
    server.answer = lambda seen: time.sleep(0.05) or "q"
    project.model_suite(server)
    project.case("a", input="q", assert_=[{"max_latency_ms": 40}])

    first, second = project.run(), project.run()

    assert first.statuses == second.statuses == {"a": "fail"}
    assert first.cases["a"]["latency_ms"] == second.cases["a"]["latency_ms"]
    assert "1 cached (oldest under a minute)" in project.casewatch("run").out


def test_watching_everything_keeps_no_whole_answer(project):
    project.write("app.py", "import glob\ndef answer(_):\n    return str(len(glob.glob('.docs/*')))")
    project.suite(system={"python": "app.py:answer", "watch": ["**", "!tests/**"]})
    project.case("a", input="q", exact="0")
    assert [project.run().json["calls"]["system"] for _ in range(2)] == [1, 1]

    project.write(".docs/refunds.md", "Never.")
    assert project.run().code == 1
