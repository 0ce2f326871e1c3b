"""The history writer's process. It answers once with the past, and once more when it has recorded the run."""

import os
import sys
from pathlib import Path

import msgspec

from casewatch.core.errors import UsageError
from casewatch.core.values import encode
from casewatch.history.past import LATER, Answer, Past, Question
from casewatch.history.store import open_history


def _tell(past: dict[str, Past], notes: list[str]) -> None:
    sys.stdout.buffer.write(encode(Answer(past, tuple(notes))) + b"\n")
    sys.stdout.buffer.flush()


def serve(reports: Path, question: Question) -> None:
    past: dict[str, Past] = {}
    notes: list[str] = []
    try:
        # It is not held open during the run, which would lock out readers and other runs.
        with open_history(reports, notes, patience=1) as history:
            history.rows("SET threads = 1")  # more would only take memory, and the run's processor
            past = {suite: history.past(suite, question) for suite in question.suites}
    except UsageError as error:
        notes.append(f"Earlier runs are not shown: {error}.")
    _tell(past, notes)
    if sys.stdin.buffer.readline():
        notes = []
        try:
            with open_history(reports, notes, patience=2, must_write=True):
                pass
        except UsageError as error:
            notes.append(f"{error}. {LATER}")
        _tell({}, notes)


if __name__ == "__main__":
    try:
        serve(Path(sys.argv[1]), msgspec.json.decode(sys.argv[2], type=Question))
    finally:
        os._exit(0)  # the database is closed, and the run is waiting for us
