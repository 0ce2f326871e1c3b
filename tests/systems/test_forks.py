"""Workers forked from one import, where that is safe, and no more of them than the machine has room for."""

import json
import sys
import textwrap

import pytest
from channels import Channels, ask
from test_systems import ends

from casewatch.systems import capacity

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

# Each call waits until three are under way, and gives the pid that imported the module, its own, and its gateway.
TOGETHER = """
import os, time
IMPORTER = os.getpid()
def answer(name):
    open(f"arrived-{name}", "w").close()
    while sum(file.startswith("arrived") for file in os.listdir()) < 3:
        time.sleep(0.01)
    return [IMPORTER, os.getpid(), os.environ.get("CASEWATCH_" + "GATEWAY")]
"""


def test_workers_share_one_import_and_each_has_its_own_channel(project, server):
    project.write("app.py", f"import logging\nlogging.basicConfig(filename='app.log')\n{TOGETHER}")
    channels = Channels(server)

    replies = ask(project, "abc", channels, together=True, python="app.py:answer")

    importers, pids, urls = map(set, zip(*(json.loads(reply.output) for reply in replies), strict=True))
    assert (len(importers), len(pids), importers & pids) == (1, 3, set())
    assert urls == {channel.url for channel in channels if len(channel.events) == 3}
    assert channels[0].events == ["close"] and all(channel.events[-1] == "close" for channel in channels)
    assert all(map(ends, importers | pids))


@pytest.mark.parametrize(
    "line",
    [
        "import threading, time; threading.Thread(target=time.sleep, args=(60,), daemon=True).start()",
        "import socket; held = socket.socket()",
        "import sqlite3; held = sqlite3.connect('db'); held.execute('create table t(a)')",
        "held = open('app.py')",
        "import subprocess; subprocess.Popen(['sleep', '60'])",
        "import mmap; held = mmap.mmap(-1, 10)",
        "import tempfile; held = tempfile.mkdtemp(dir='.')",
        "import random; random.seed(1)",
        "import os; URL = os.environ.get('CASEWATCH_GATEWAY')",
    ],
)
def test_an_application_that_a_fork_would_change_is_not_forked(project, line):
    project.write("app.py", f"{line}\nimport os\nIMPORTER = os.getpid()\nanswer = lambda _: IMPORTER == os.getpid()")

    assert ask(project, "a", python="app.py:answer")[0].output == "true"


@pytest.mark.parametrize(
    ("library", "before", "shared"),
    [
        ("", "", True),
        ("", "os.environ['MODE'] = 'late'", False),
        ("import socket; held = socket.socket()", "", False),
    ],
)
def test_a_library_that_the_first_call_imports_is_shared_where_that_is_safe(project, library, before, shared):
    record = "open('imports', 'a').write(f'{PID} ')"
    project.write("site-packages/lazy.py", f"import os\nPID = os.getpid()\n{library}\n{record}")
    source = f"""
        import os, time
        def answer(step):
            {before}
            import lazy
            if step == "first":
                for _ in range({1000 if not before else 20}):
                    if len(open("imports").read().split()) < 2:
                        time.sleep(0.01)
                os._exit(1)
            return lazy.PID != os.getpid()
    """
    project.write("app.py", textwrap.dedent(source))

    _, second = ask(project, ["first", "second"], python="app.py:answer", env={"PYTHONPATH": "site-packages"})

    assert json.loads(second.output) == shared


def test_a_template_that_is_killed_costs_only_the_case_under_way(project):
    source = """
        import os, time
        IMPORTER = os.getpid()
        def answer(step):
            if step == "kill" and IMPORTER != os.getpid():
                os.kill(IMPORTER, 9), time.sleep(60)
            return "fine"
    """
    project.write("app.py", source)

    lost, later = ask(project, ["kill", "later"], python="app.py:answer")

    assert ("signal 9" in str(lost), later.output) == (True, "fine")


def test_workers_stay_within_the_free_memory(project, monkeypatch):
    monkeypatch.setattr(capacity, "measure_free_memory", lambda: 100 * 2**20)
    source = "import os, time\nMODEL = b'x' * 99 * 2**20\ndef answer(_):\n    time.sleep(0.1)\n    return os.getpid()"
    project.write("app.py", source)

    replies = ask(project, "abcdefgh", together=True, python="app.py:answer")

    assert len({reply.output for reply in replies}) == 1


def test_work_that_keeps_the_processors_busy_gets_no_more_workers(monkeypatch):
    clock, share = iter(range(1, 100)), {1: 1.0, 2: 1.0}
    now = [0]
    monkeypatch.setattr(capacity, "count_processors", lambda: 2)
    monkeypatch.setattr(capacity, "_read_runnable_seconds", lambda pid: now[0] * share.get(pid, 0.01))
    monkeypatch.setattr(capacity, "_read_number", lambda *_: 0)
    monkeypatch.setattr(capacity.time, "monotonic", lambda: now[0])

    def count_room():
        room = capacity.Capacity()
        for _ in range(2):
            now[0] = next(clock)
            more = room.count_room(list(share))
        return more

    assert count_room() == 0
    share |= {1: 0.05, 2: 0.05}
    assert count_room() == 2
