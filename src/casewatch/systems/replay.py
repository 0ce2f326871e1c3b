"""Stored answers, by case id; or stored verdicts, by the grader's whole prompt. It calls nothing."""

import io
from collections import Counter

from casewatch import systems
from casewatch.core import limits
from casewatch.core.errors import Problem, UsageError
from casewatch.core.files import read_text
from casewatch.core.model import Reply, Request
from casewatch.core.project import Project
from casewatch.core.redaction import redact
from casewatch.core.settings import System
from casewatch.core.values import Json, as_text, digest, is_number, same
from casewatch.formats.json_text import mend_escapes
from casewatch.formats.rows import jsonl_objects
from casewatch.storage.recording import VERSION
from casewatch.storage.versions import check_version
from casewatch.systems import CallError, Send
from casewatch.systems.replies import optional_text

_BESIDE_OUTPUT = ("output", "tool_calls", "context", "usage")


class Connection(systems.Connection):
    endpoint: str | None = None

    def __init__(self, settings: System, project: Project) -> None:
        assert settings.replay
        self._file, self._has_path = settings.replay, bool(settings.output)
        text = read_text(project.root / self._file, self._file, limits.ROWS_BYTES).replace("\r\n", "\n")
        self._answers: dict[tuple[str, Json], dict[str, Json]] = {}
        self._verdicts: dict[str, dict[str, Json]] = {}
        for line, row in jsonl_objects(io.StringIO(mend_escapes(text), newline=None), self._file):
            if "prompt" in row and "recorded" in row:
                check_version(row.get("version"), VERSION, self._file, line)
                self._verdicts[as_text(row["prompt"])] = row
            elif "id" not in row:
                raise UsageError(Problem('a stored answer needs an "id" and an "output"', self._file, line))
            elif not (row.get("latency_ms") is None or is_number(row["latency_ms"])):
                raise UsageError(Problem('"latency_ms" should be a number', self._file, line))
            elif self._answers.setdefault((as_text(row["id"]), as_text(row.get("trial"))), row) is not row:
                message = f'the id "{row["id"]}" is given twice; number repeated answers with "trial", from 0'
                raise UsageError(Problem(message, self._file, line))
        self.numbered = Counter(case_id for case_id, trial in self._answers if trial != "null")
        self.name = f"replay {self._file}"
        self.identity: Json = digest(text)
        models = sorted({as_text(row.get("model")) for row in self._verdicts.values()})
        latest = max((as_text(row["recorded"]) for row in self._verdicts.values()), default="")
        self.recorded = f"by {', '.join(models)} on {latest[:10]}" if models else None

    def question(self, request: Request) -> Json:
        return request.id

    async def ready(self, session: str) -> Send:
        return self._send

    async def _send(self, request: Request) -> Reply:
        row = self._verdict(request) if request.schema else self._answer(request)
        answer = row.get("output")
        if "tool_calls" in row or "context" in row or "usage" in row:
            answer = row if self._has_path else {key: row[key] for key in _BESIDE_OUTPUT if key in row}
        elif answer is None and self._has_path:
            answer = row
        elif answer is None:
            raise CallError(f'{self._file} has no "output" for this case')
        latency = float(row["latency_ms"]) if is_number(row.get("latency_ms")) else None
        return Reply(as_text(answer), model=optional_text(row.get("model")), latency_ms=latency)

    def _verdict(self, request: Request) -> dict[str, Json]:
        prompt = request.input[0] if isinstance(request.input, list) else request.input
        if row := self._verdicts.get(redact(prompt)):
            return row
        raise CallError(
            f"{self._file} holds no verdict on this output and rubric; use a live grader with --grader-model "
            f"(make evals GRADER_MODEL=...), and add --record {self._file} to keep its verdicts"
        )

    def _answer(self, request: Request) -> dict[str, Json]:
        row = self._answers.get((request.id, str(request.trial))) or self._answers.get((request.id, "null"))
        if row is None:
            raise CallError(f"{self._file} has no answer with this case's id")
        if "input" in row and not same(row["input"], request.input):
            raise CallError(f"the answer in {self._file} is to another input than this case has now")
        return row

    async def close(self) -> None:
        pass
