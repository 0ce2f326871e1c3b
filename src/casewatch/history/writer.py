"""The history, kept by a second process: DuckDB loads while the cases do, and no fault in it can cost a verdict."""

import contextlib
import io
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import msgspec

from casewatch.core.results import Run
from casewatch.core.values import encode
from casewatch.history.past import BEHIND, LATER, Answer, Past, Question
from casewatch.history.pending import set_aside


class HistoryWriter:
    def __init__(self, reports: Path, question: Question) -> None:
        self._reports = reports
        self._past: dict[str, Past] | None = None
        self._recording = False
        self.notes: list[str] = []
        # -P keeps the project's own modules from hiding ours; its own session keeps Ctrl-C from ending it.
        program = [sys.executable, "-P", "-m", "casewatch.history.service", str(reports), encode(question).decode()]
        self._process = Popen(program, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True, bufsize=0)
        assert self._process.stdout
        self._lines = io.BufferedReader(self._process.stdout)  # type: ignore[type-var]

    def _answer(self) -> Answer:
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            return Answer(notes=(f"DuckDB crashed on reports/history.duckdb; move that file away. {LATER}",))
        return msgspec.json.decode(line, type=Answer)

    def past(self, suite: str) -> Past:
        if self._past is None:
            answer = self._answer()
            self._past = answer.past
            self.notes += answer.notes
        return self._past.get(suite, Past())

    def record(self, run: Run) -> None:
        """Start to record a run. `close` waits for that."""
        assert self._process.stdin
        self.past("")
        try:
            set_aside(run, self._reports)
        except OSError as error:
            self.notes.append(f"This run could not be added to the history: {error.strerror}.")
        else:
            self._recording = True
            with contextlib.suppress(OSError):  # it has crashed, which `close` will say
                self._process.stdin.write(b"\n")

    def close(self) -> None:
        assert self._process.stdin
        if self._recording:
            # They have joined it now, or else the answer says why not.
            self.notes = [note for note in dict.fromkeys((*self.notes, *self._answer().notes)) if note != BEHIND]
        self._process.stdin.close()
        self._lines.close()
        self._process.wait()
