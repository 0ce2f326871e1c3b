"""`understand`."""

import os
from pathlib import Path
from typing import Literal, get_args

import click
import msgspec

from casewatch.cli.output import apply_option, json_option, print_json
from casewatch.core.files import write_whole
from casewatch.core.redaction import remember_environment
from casewatch.core.words import plural
from casewatch.formats.documents import read_struct
from casewatch.reporting.console import say
from casewatch.tools.evalgate.scan import Kind, Observation
from casewatch.tools.evalgate.scan.guesses import Guess, guesses, question
from casewatch.tools.evalgate.scan.reading import Repository
from casewatch.tools.evalgate.scan.survey import survey

FILE = "casewatch.product.json"
_SHOWN, _KEPT = 5, 50  # observations of one kind, on the terminal and in JSON


class Context(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What `--apply` saves. Only a person's words are `confirmed`, and later scans keep them."""

    schema: Literal[1]
    confirmed: dict[str, str] = {}
    observed: list[Observation] = []
    guessed: list[Guess] = []


@click.command("understand")
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--name", metavar="TEXT", help="Confirm the product's name.")
@click.option("--description", metavar="TEXT", help="Confirm what it does.")
@click.option("--audience", metavar="TEXT", help="Confirm who relies on it.")
@click.option("--job", metavar="TEXT", help="Confirm what they use it to get done.")
@click.option("--primary-output", metavar="TEXT", help="Confirm the output that matters most.")
@apply_option
@json_option
def understand_command(folder: Path, apply: bool, as_json: bool, **given: str | None) -> None:
    """Look at a repository and propose how to start. It runs nothing, calls nothing and reads no secrets.

    \b
    Examples:
      casewatch understand
      casewatch understand --audience "Customers with a late parcel" --apply
    """
    remember_environment(os.environ)
    before = read_struct(folder / FILE, Context).confirmed if (folder / FILE).exists() else {}
    confirmed = before | {field: text.strip() for field, text in given.items() if text and text.strip()}
    repository = Repository(folder)
    found = survey(repository)
    by_kind = {kind: [one for one in found.observed if one.kind == kind] for kind in get_args(Kind)}
    context = Context(1, confirmed, [one for all in by_kind.values() for one in all[:_KEPT]], guesses(found, confirmed))
    init, asked = next((guess.init for guess in context.guessed if guess.init), None), question(confirmed, found)
    if apply:
        write_whole(folder / FILE, msgspec.json.format(msgspec.json.encode(context)) + b"\n")
    if as_json:
        scan = {"files_read": repository.read, "complete": repository.complete, "saved": FILE if apply else None}
        print_json(msgspec.to_builtins(context) | {"question": asked, "init": init} | scan)
        return
    limit = "" if repository.complete else "; some were left out, as too large or too many"
    say(f"Observed in {plural(repository.read, 'file')}{limit}", bold=True)
    for kind, seen in by_kind.items():
        _show_observed(kind, seen)
    if not by_kind["model_call"]:
        say("  No model call of a kind that casewatch knows.")
    if confirmed:
        say("\nConfirmed by you" + ("" if apply or confirmed == before else " (add --apply to save it)"), bold=True)
        for field, text in confirmed.items():
            say(f"  {field:12} {text}")
    if context.guessed:
        say("\nGuessed", bold=True)
    for guess in context.guessed:
        say(f"  {guess.about:12} {guess.what}")
        say(f"  {'':12} {guess.confidence} confidence, from {', '.join(guess.evidence)}")
        if guess.init and guess.init != init:
            say(f"  {'':12} {guess.init}")
    say(f"\nQuestion: {asked}")
    if apply:
        say(f"Saved in {FILE}.")
    if any(folder.glob("evals/*/_suite.yaml")):
        say("Next: casewatch run, or casewatch add for a new case; this repository is set up already", bold=True)
    else:
        say(f"Next: {init or 'casewatch init, with --python MODULE:FUNCTION, --command, --http or --model'}", bold=True)


def _show_observed(kind: str, seen: list[Observation]) -> None:
    # One from each file first, so that a single file does not fill the screen.
    firsts = {one.file: one for one in reversed(seen)}
    shown = set(sorted(seen, key=lambda one: firsts[one.file] is not one)[:_SHOWN])
    for one in filter(shown.__contains__, seen):
        say(f"  {kind.replace('_', ' '):12} {one.place}  {one.what}")
    if len(seen) > _SHOWN:
        say(f"  {'':12} and {len(seen) - _SHOWN:,} more")
