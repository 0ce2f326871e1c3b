"""The grader's verdicts, as `run --record` keeps them for `replay`."""

import io
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from casewatch.core import limits
from casewatch.core.errors import Problem, UsageError
from casewatch.core.files import read_text, write_whole
from casewatch.core.model import Reply
from casewatch.core.redaction import redact
from casewatch.core.values import Json, as_text, encode
from casewatch.formats.rows import jsonl_objects

VERSION = 1


class Recorded(Struct):
    version: int
    id: str
    model: str
    recorded: str
    output: str
    prompt: str


def record_verdict(case_id: str, prompt: str, reply: Reply, grader: str) -> Recorded:
    day = time.strftime("%Y-%m-%d", time.gmtime(reply.at))
    return Recorded(VERSION, case_id, redact(reply.model or grader), day, redact(reply.output), redact(prompt))


def read_recording(path: Path) -> list[dict[str, Json]]:
    """The verdicts in a file that `--record` is about to replace."""
    text = read_text(path, limit=limits.ROWS_BYTES) if path.exists() else ""
    rows = [row for _, row in jsonl_objects(io.StringIO(text, newline=None), str(path))]
    if not all("prompt" in row and "recorded" in row for row in rows):
        raise UsageError(Problem("is not a recording, so --record will not overwrite it", str(path)))
    return rows


def write_recording(path: Path, verdicts: Iterable[Recorded], kept: Iterable[dict[str, Json]]) -> None:
    rows = {as_text(row["prompt"]): (as_text(row.get("id")), encode(row)) for row in kept}
    rows |= {verdict.prompt: (verdict.id, encode(verdict)) for verdict in verdicts}
    write_whole(path, (line + b"\n" for _, line in sorted(rows.values())))
