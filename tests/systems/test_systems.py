"""The five kinds of system, each also as a grader, and processes that misbehave."""

import json
import os
import sys
import time

import pytest
from model_server import Raw, completion, verdicts


def alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError:
        return False


def ends(pid):
    return any(not alive(pid) or time.sleep(0.05) for _ in range(200))


def test_a_python_function_may_be_async_structured_and_part_of_a_package(project):
    project.write("app/__init__.py", "")
    project.write("app/types.py", "import dataclasses\n@dataclasses.dataclass\nclass Out:\n    n: int\n    pid: int")
    source = """
        import asyncio, os
        from .types import Out
        async def answer(given):
            await asyncio.sleep(0)
            return Out(given["n"] + 1, os.getpid())
    """
    project.write("app/bot.py", source)
    project.suite(system={"python": "app/bot.py:answer"}, concurrency=1)
    for n in range(3):
        project.case(f"c{n}", input={"n": n}, assert_=[{"equals": n + 1, "at": "n"}])

    done = project.run()

    assert done.code == 0, done.text
    assert len({json.loads(case["output"])["pid"] for case in done.cases.values()}) == 1


def test_a_python_function_runs_in_the_applications_own_interpreter(project):
    import venv

    venv.create(project.root / "env", symlinks=True)
    project.write("app.py", "import importlib.util\ndef answer(name):\n    return bool(importlib.util.find_spec(name))")
    project.suite(system={"python": "app:answer", "interpreter": "env/bin/python"})
    project.case("a", input="casewatch", exact=False)

    assert project.run().code == 0


def test_an_exception_shows_its_root_cause_and_the_projects_own_frames(project):
    library = """
        def ask():
            try:
                raise ConnectionRefusedError("refused")
            except OSError as error:
                raise RuntimeError("no connection") from error
    """
    project.write("env/site-packages/client.py", library)
    project.python_suite("import client\ndef answer(text):\n    return client.ask()")
    project.case("a", input="q", exact="a")

    done = project.casewatch("run", env={"PYTHONPATH": str(project.root / "env/site-packages")})

    said = "RuntimeError: no connection\ncaused by ConnectionRefusedError: refused\nat app.py:3 in answer\n"
    assert said in done.out.replace(" " * 12, "") and "client.py" not in done.out
    assert "$0.00" not in done.out and "interval" not in done.out and "case done" not in done.err


def test_a_function_that_cannot_be_imported_is_one_message(project):
    project.python_suite("import not_installed")
    for n in range(30):
        project.case(f"c{n}", input=f"q{n}", exact="a")

    done = project.casewatch("run")

    assert (done.code, done.text.count("No module named 'not_installed'")) == (3, 1)
    assert "app.py:1" in done.out


@pytest.mark.slow
def test_a_python_system_that_misbehaves_costs_only_its_own_case(project):
    source = """
        import ctypes, os, subprocess, sys
        def answer(what):
            print("noise"), os.write(1, b"::error::more noise\\n"), sys.stdin.read()
            if what == "loop":
                open("pids", "w").write(f"{os.getpid()} {subprocess.Popen(['sleep', '300']).pid}")
                while True: pass
            if what == "exit": sys.exit(0)
            if what == "fork": os.wait() if os.fork() else sys.exit(0)
            if what == "vanish": os._exit(0)
            if what == "segfault": ctypes.string_at(0)
            if what == "object": return object()
            if what == "huge": return "x" * 17 * 2**20
            return "fine" if what != "surrogate" else "fine\\ud800"
    """
    project.python_suite(source, timeout=4, concurrency=2)
    said = {"loop": "`timeout` of 4 s", "exit": "SystemExit", "vanish": "exited with code 0", "segfault": "signal 11"}
    said |= {"object": "neither text nor JSON", "huge": "limit of 16 MiB"}
    for name in (*said, "a", "fork", "surrogate", "z"):
        project.case(name, input=name, assert_=[{"contains": "fine"}])

    done = project.run()

    assert (done.code, done.suite["passed"]) == (3, 4)
    for name, words in said.items():
        assert words in done.cases[name]["error"]
    assert "noise" not in done.err
    assert all(map(ends, project.read("pids").split()))


def test_a_looping_function_does_not_outlive_a_killed_run(project):
    project.python_suite(
        "import os\ndef answer(_):\n    open('pid', 'w').write(str(os.getpid()))\n    while True: pass"
    )
    project.case("a", input="q", exact="q")
    process = project.start("run")
    pid = project.root / "pid"
    assert any((pid.exists() and pid.read_text()) or time.sleep(0.05) for _ in range(1000))

    process.kill()
    process.communicate()

    assert ends(pid.read_text())


def test_slow_functions_run_side_by_side(project):
    source = """
        import os, time
        def answer(name):
            open(f"arrived-{name}", "w").close()
            while sum(file.startswith("arrived") for file in os.listdir()) < 4:
                time.sleep(0.01)
            return "together"
    """
    project.python_suite(source, concurrency=4, timeout=30)
    for name in "abcd":
        project.case(name, input=name, exact="together")

    assert project.run().code == 0


def test_an_application_that_can_be_loaded_only_once_is_served_by_one_worker(project):
    project.python_suite("import os, time\nos.mkdir('lock')\ndef answer(text):\n    time.sleep(0.15)\n    return text")
    for name in "abcd":
        project.case(name, input=name, exact=name)

    assert project.run().code == 0


def test_no_case_waits_for_an_import_while_a_worker_is_free(project):
    source = """
        import os, time
        if os.path.exists("first"):
            time.sleep(600)
        os.mkdir("first")
        def answer(text):
            time.sleep(0.1)
            return text
    """
    project.python_suite(source)
    for name in "abcd":
        project.case(name, input=name, exact=name)

    assert project.run().code == 0


def test_an_interpreter_that_prints_a_banner_is_named(project):
    project.write("python.sh", f'#!/bin/sh\necho Welcome\nexec "{sys.executable}" "$@"').chmod(0o755)
    project.write("app.py", "answer = str")
    project.suite(system={"python": "app.py:answer", "interpreter": "./python.sh"})
    project.case("a", input="q", exact="q")

    assert '`interpreter` printed something of its own: "Welcome' in project.run().cases["a"]["error"]


def test_a_command_gets_the_case_and_leaves_no_process(project):
    script = """
        case $CASEWATCH_CASE in
          child) sleep 300 & echo $! > pid; echo early;;
          broken) echo half; echo why >&2; exit 4;;
          *) cat;;
        esac
    """
    project.write("bot.sh", script)
    project.suite(system={"command": "sh bot.sh"}, timeout=3)
    project.case("echo", input="$(touch pwned) é", exact={"id": "echo", "input": "$(touch pwned) é"})
    project.case("child", input="q", exact="early")
    project.case("broken", input="q", exact="half")

    done = project.run()

    assert done.statuses == {"echo": "pass", "child": "pass", "broken": "error"}
    assert done.cases["broken"]["error"] == "system: the command exited with code 4: why"
    assert ends(project.read("pid").strip())
    project.suite(system={"command": ["cat"], "stdin": "text"})
    assert project.run("s/echo").cases["echo"]["output"] == "$(touch pwned) é"
    project.suite(system={"command": ["no-such-program"]})
    assert 'cannot start "no-such-program"' in project.run().json["reasons"][0]["message"]


def test_an_http_system_with_a_mapped_body(project, server):
    server.answer = lambda seen: Raw({"reply": {"text": seen.body["say"]}})
    body = {"say": "Q: {{input.q}}", "all": "{{ input }}", "n": 1}
    project.suite(
        system={"http": {"url": server.url, "body": body, "headers": {"X-Team": "${TEAM:-qa}"}}, "output": "reply.text"}
    )
    given = {"q": '"{{id}}" ${HOME}'}
    project.case("a", id="é\nX-Evil: 1", input=given, exact='Q: "{{id}}" ${HOME}')

    assert project.run().code == 0
    (seen,) = server.seen
    assert (seen.body["all"], seen.body["n"], seen.headers["x-team"]) == (given, 1, "qa")
    assert seen.headers["x-casewatch-case"] == "%C3%A9%0AX-Evil: 1"


def test_tool_calls_are_read_beside_the_answer_and_never_lost(project):
    project.write("app.py", "def answer(given):\n    return given")
    project.suite(system={"python": "app.py:answer", "output": "reply.text"})
    calls, wanted = {"tool_calls": [{"name": "refund"}]}, [{"not_tool_called": "refund"}]
    project.case("beside", input={"reply": {"text": "Done", **calls}}, assert_=wanted)
    project.case("elsewhere", input={"reply": {"text": "Done"}, "trace": [calls]}, assert_=wanted)
    project.case("none", input={"reply": {"text": "Done"}, "trace": [{"tool_calls": []}]}, assert_=wanted)

    assert project.run().statuses == {"beside": "fail", "elsewhere": "error", "none": "pass"}


def test_replay_answers_by_id_and_cannot_be_fresh(project):
    rows = [
        {"id": 1, "output": "yes"},
        {"id": "b", "output": {"n": 1}},
        {"id": "stale", "input": "old", "output": "yes"},
    ]
    project.write("log.jsonl", "\n".join(map(json.dumps, rows)))
    project.suite(system={"replay": "log.jsonl"})
    for name, exact in (("1", "yes"), ("b", {"n": 1}), ("absent", "yes"), ("stale", "yes")):
        project.case(name, input="q", exact=exact)

    done = project.run()

    assert done.statuses == {"1": "pass", "b": "pass", "absent": "error", "stale": "error"}
    assert done.json["calls"] == {"system": 0, "grader": 0, "model": 0, "cached": 0}
    assert "--fresh cannot ask a `replay` system" in project.run("--fresh").err


@pytest.mark.parametrize("kind", ["python", "command", "http"])
def test_any_kind_can_be_the_grader(project, server, kind):
    source = """
        import json, sys
        def grade(prompt):
            return {"criteria": [{"id": 1, "reason": "read it", "pass": "so sorry" in prompt}]}
        if __name__ == "__main__":
            print(json.dumps(grade(json.load(sys.stdin)["input"])))
    """
    project.write("judge.py", source)
    server.grade = lambda seen: Raw(verdicts("so sorry" in seen.body["input"]))
    graders = {"python": "judge.py:grade", "command": [sys.executable, "judge.py"], "http": {"url": server.url}}
    project.python_suite(grader={kind: graders[kind]})
    project.case("kind", input="so sorry", rubric="Apologises")
    project.case("rude", input="go away", rubric="Apologises")

    assert project.run().statuses == {"kind": "pass", "rude": "fail"}


def test_a_model_gets_its_prompt_and_params_and_reasoning_is_kept_apart(project, server):
    replies = {
        "think": completion("<think>guaranteed?</think>\nNo."),
        "half": completion("guaranteed?\n</think>\n\nNo."),
        "field": completion("No.", reasoning_content="guaranteed?"),
        "refusal": completion(None, refusal="No."),
    }
    filtered = Raw({"error": {"code": "content_filter", "message": "filtered"}}, 400)
    server.answer = lambda seen: Raw(replies[seen.text]) if seen.text in replies else filtered
    project.write("prompts/system.md", "Be brief.")
    model = {"model": "m", "base_url": server.url, "prompt": "prompts/system.md", "params": {"temperature": 0}}
    project.suite(system={"openai": model})
    for name in replies:
        project.case(name, input=name, exact="No.")
    project.case("filter", input="filter", assert_=[{"contains": "refused"}])

    done = project.run()

    assert done.code == 0, done.text
    assert done.cases["think"]["reasoning"] == done.cases["field"]["reasoning"] == "guaranteed?"
    assert (server.seen[0].body["temperature"], server.seen[0].body["messages"][0]["content"]) == (0, "Be brief.")
    project.write("prompts/system.md", "Be long.")
    assert project.run().json["calls"]["system"] == 5


pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self"), reason="looks at processes through /proc")


@pytest.mark.parametrize(
    "memory",
    [
        "HISTORY = []\ndef remember(text):\n    HISTORY.append({'content': text})\n    return str(HISTORY)",
        "NAME = ''\ndef remember(text):\n    global NAME\n    NAME = text[11:] or NAME\n    return NAME",
        "class Bot:\n    log = ''\nbot = Bot()\ndef remember(text):\n    bot.log += '> ' + text\n    return bot.log",
        "said = []\ndef remember(text):\n    said.append(text.upper())\n    return str(said)",
        *(
            f"import functools\n@functools.{cache}\ndef said():\n    return []\n"
            "def remember(text):\n    said().append(text)\n    return str(said())"
            for cache in ("cache", "lru_cache(maxsize=1)")
        ),
        "def remember(text, said=[]):\n    said.append(text)\n    return str(said)",
    ],
)
def test_no_case_passes_on_what_an_earlier_one_said(project, memory):
    project.write("app.py", memory + "\ndef answer(text):\n    return 'I know: ' + remember(text)")
    project.suite(system={"python": "app.py:answer"}, concurrency=1)
    project.case("a", input="My name is Ann", assert_=[{"contains": "Ann"}])
    project.case("b", input="Who am I?", assert_=[{"contains": "Ann"}])

    done = project.run()

    assert done.statuses == {"a": "pass", "b": "fail"}
    assert "keeps what a case said in `" in done.json["notes"][0]


def test_a_cache_or_an_index_that_is_loaded_on_first_use_keeps_its_worker(project):
    source = """
    import os
    SEEN, INDEX = {}, []
    def answer(text):
        INDEX[:] = INDEX or ["refund", *(f"topic {n}" for n in range(50))]
        return SEEN.setdefault(text, f"process {os.getpid()}")
    """
    project.python_suite(source, concurrency=1)
    for name in "abc":
        project.case(name, input=f"a refund for {name}", assert_=[{"contains": "process"}])
    assert len({case["output"] for case in project.run().cases.values()}) == 1


def test_what_a_worker_has_left_unwritten_is_not_lost(project):
    source = """
    import atexit
    files = []
    atexit.register(lambda: files and files[0].write(" and at exit"))
    def answer(text):
        files.append(open("log.txt", "w"))
        files[0].write("in the call")
        return text
    """
    project.python_suite(source)
    project.case("c", input="a", exact="a")

    assert project.run().code == 0 and project.read("log.txt") == "in the call and at exit"
