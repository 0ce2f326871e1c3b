"""One check, loaded as a case file's would be and applied to an output, in this process."""

import asyncio
import json
from pathlib import Path

from casewatch.checks.apply import apply
from casewatch.checks.registry import Answer
from casewatch.core.model import Reply
from casewatch.formats.documents import parse_document
from casewatch.loading.cases import Shared, read_case
from casewatch.loading.references import References
from casewatch.loading.tree import Disk


def _load(check, **more):
    """`check` is YAML text, or a mapping."""
    if isinstance(check, str):
        document = parse_document(f"input: q\nassert:\n  - {{{check}}}\n", "evals/s/c.yaml")
    else:
        document = parse_document(json.dumps({"input": "q", "assert": [check], **more}), "evals/s/c.json")
    return read_case(document, "c.yaml", Shared(), References(Disk(Path(__file__).parent))), document.problems


def loaded(check, **more):
    case, problems = _load(check, **more)
    assert not problems, problems
    return case


def checked(check, output, **reply):
    case = loaded(check)
    output = output if isinstance(output, str) else json.dumps(output)
    return asyncio.run(apply(case.checks[0], Answer(case, Reply(output, **reply), None, 0, output)))


def refusal(check):
    return "\n".join(problem.message for problem in _load(check)[1])
