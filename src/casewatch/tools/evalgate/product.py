"""`understand`: what is observed, guessed and confirmed about a product, and the file that keeps it."""

import os
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import msgspec

from casewatch.core.files import write_whole
from casewatch.core.redaction import remember_environment
from casewatch.formats.documents import read_struct
from casewatch.tools.evalgate.scan import Kind, Observation
from casewatch.tools.evalgate.scan.guesses import Guess, choose_question, make_guesses
from casewatch.tools.evalgate.scan.reading import SourceFiles
from casewatch.tools.evalgate.scan.survey import survey

FILE = "casewatch.product.json"
_KEPT = 50  # observations of one kind


class Context(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What `--apply` saves. Only a person's words are `confirmed`, and later scans keep them."""

    schema: Literal[1]
    confirmed: dict[str, str] = {}
    observed: list[Observation] = []
    guessed: list[Guess] = []


class Scan(NamedTuple):
    context: Context
    by_kind: dict[Kind, list[Observation]]  # all of them
    files: SourceFiles
    question: str
    newly_confirmed: bool


def scan_product(folder: Path, given: dict[str, str | None], save: bool) -> Scan:
    """`given` is what a person now confirms."""
    remember_environment(os.environ)
    before = read_struct(folder / FILE, Context).confirmed if (folder / FILE).exists() else {}
    confirmed = before | {field: text.strip() for field, text in given.items() if text and text.strip()}
    found = survey(files := SourceFiles(folder))
    by_kind = {kind: [one for one in found.observed if one.kind == kind] for kind in get_args(Kind)}
    kept = [one for seen in by_kind.values() for one in seen[:_KEPT]]
    context = Context(1, confirmed, kept, make_guesses(found, confirmed))
    if save:
        write_whole(folder / FILE, msgspec.json.format(msgspec.json.encode(context)) + b"\n")
    return Scan(context, by_kind, files, choose_question(confirmed, found), confirmed != before)
