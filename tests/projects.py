"""A temporary project, driven through the real command."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

# Nothing of the machine's own keys, CI or git identity reaches a test.
_KEPT = ("PATH", "HOME", "LANG", "TMPDIR", "SYSTEMROOT")
ENV = {name: os.environ[name] for name in _KEPT if name in os.environ} | {
    "OPENAI_BASE_URL": "http://127.0.0.1:9/v1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")},
}

# Each command is a process of its own, forked from one that has the slow libraries loaded already.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["aiohttp", "openai", "jinja2", "genai_prices", "casewatch.runner.run", "projects"])


def _command(arguments, cwd, env, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    from casewatch.cli import main

    main(arguments)


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def suite(self):
        return self.json["suites"][0]

    @property
    def cases(self):
        return {case["id"]: case for suite in self.json["suites"] for case in suite["cases"]}

    @property
    def statuses(self):
        return {name: case["status"] for name, case in self.cases.items()}

    @property
    def reasons(self):
        return [reason["code"] for reason in self.json["reasons"]]


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.env = dict(ENV)

    def write(self, name, content):
        """Text is dedented; a mapping or a list is written as JSON, which is also YAML."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | list):
            content = json.dumps(content, ensure_ascii=False)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def read(self, name):
        return (self.root / name).read_text()

    def suite(self, name="s", **settings):
        """`assert_` stands for `assert`, here and in `case`."""
        return self.write(f"evals/{name}/_suite.yaml", {key.rstrip("_"): value for key, value in settings.items()})

    def case(self, name, suite="s", **fields):
        return self.write(f"evals/{suite}/{name}.yaml", {key.rstrip("_"): value for key, value in fields.items()})

    def python_suite(self, source="def answer(text):\n    return text\n", **settings):
        """A suite whose system is app.py, which by default gives its input back."""
        self.write("app.py", source)
        return self.suite(system={"python": "app.py:answer", "watch": ["app.py"]}, **settings)

    def model_suite(self, server, **settings):
        """A suite whose system and grader are the loopback model."""
        model = {"openai": {"model": "test-model", "base_url": server.url}}
        return self.suite(**{"system": model, "grader": model, **settings})

    def casewatch(self, *arguments, env=None, cwd=".", stdin=""):
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("in", "out", "err")]
            for path, text in zip(streams, (stdin, "", ""), strict=True):
                path.write_text(text)
            given = (list(map(str, arguments)), self.root / cwd, self.env | (env or {}), streams)
            process = _FORKS.Process(target=_command, args=given)
            process.start()
            process.join(120)
            process.kill()
            return Done(process.exitcode, *(path.read_text(errors="replace") for path in streams[1:]))

    def run(self, *arguments, **how):
        return self.casewatch("run", "--json", *arguments, **how)

    def start(self, *arguments, env=None, python=(), **how):
        """The command in a new interpreter, for tests of signals, imports and consoles."""
        command = [sys.executable, *python, "-P", "-m", "casewatch", *map(str, arguments)]
        how = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **how}
        return subprocess.Popen(command, cwd=self.root, env=self.env | (env or {}), **how)

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.root, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self, message="change"):
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
