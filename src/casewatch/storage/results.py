"""`results.json`: a Run, written a case a line and read back."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from casewatch.core import limits
from casewatch.core.errors import Problem, UsageError
from casewatch.core.files import read_text
from casewatch.core.results import SCHEMA, Run
from casewatch.core.values import encode, numeral
from casewatch.storage.decision import decision


class _Version(msgspec.Struct):
    schema: int


def results_json(run: Run) -> Iterator[bytes]:
    """In pieces, so that long outputs are never all in memory twice."""
    # `suites` and `cases` are the last fields of their structs: each is cut open and filled.
    yield encode(replace(run, suites=())).removesuffix(b'"suites":[]}')
    yield encode(decision(run))[1:-1] + b',"suites":['
    for number, suite in enumerate(run.suites):
        yield (b",\n" if number else b"\n") + encode(replace(suite, cases=())).removesuffix(b"]}")
        for position, case in enumerate(suite.cases):
            yield (b",\n" if position else b"\n") + encode(case)
        yield b"\n]}"
    yield b"]}\n"


def read_results(path: Path) -> Run:
    text = read_text(path, limit=limits.ROWS_BYTES)
    try:
        if msgspec.json.decode(text, type=_Version).schema > SCHEMA:
            raise UsageError(Problem("was written by a newer casewatch; upgrade", str(path)))
        return msgspec.json.Decoder(Run, float_hook=numeral).decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(Problem(f"is not the results.json of a casewatch run ({error})", str(path))) from None
