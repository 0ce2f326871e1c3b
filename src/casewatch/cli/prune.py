"""`prune`."""

import click

from casewatch.cli.output import apply_option, json_option, print_json
from casewatch.core.errors import UsageError
from casewatch.core.project import find_project
from casewatch.core.words import percent, plural
from casewatch.reporting.console import say
from casewatch.tools.cases.changes import Edits
from casewatch.tools.cases.prune import Pruning, prune_suites


@click.command("prune")
@click.argument("names", nargs=-1, metavar="[SUITE]...")
@click.option(
    "--days", type=click.IntRange(1), default=180, show_default=True, help="How long a case must have passed."
)
@click.option("--similarity", type=float, default=0.9, show_default=True, help="How alike two inputs must be.")
@apply_option
@json_option
def prune_command(names: tuple[str, ...], days: int, similarity: float, apply: bool, as_json: bool) -> None:
    """Propose cases that have passed every run for six months, and nearly repeat another.

    Never a critical case, nor the last of a tag or of a group of near-duplicates.

    \b
    Example:
      casewatch prune support --apply
    """
    if not 0 < similarity <= 1:
        raise UsageError(f"--similarity is {similarity:g}, but is a share above 0 and up to 1, such as 0.9")
    prunings, edits, notes = prune_suites(find_project(), names, days, similarity, apply)
    removed = [name for name, data in edits.items() if data is None]
    if as_json:
        files_touched = {"removed_files": removed, "edited_files": [name for name in edits if edits[name]]}
        print_json({"applied": apply and bool(edits), "suites": prunings, **files_touched, "notes": notes})
        return
    for note in notes:
        say(note, "yellow")
    for pruning in prunings:
        _show(pruning, days, edits)
    cases = {one.file for pruning in prunings for one in pruning.proposed}
    for name in (name for name in removed if name not in cases):
        say(f"{name} goes too: only these cases refer to it.")
    if edits:
        count = plural(sum(len(pruning.proposed) for pruning in prunings), "case")
        say(f"Removed {count}." if apply else f"Nothing was changed; to remove {count}, add --apply.")


def _show(pruning: Pruning, days: int, edits: Edits) -> None:
    steady = f"{pruning.steady:,} of {plural(pruning.total, 'case')} passed every run for {plural(days, 'day')}"
    say(f"{pruning.suite}: {steady}; {len(pruning.proposed) or 'none'} can go.", bold=True)
    lines = [
        f"  {one.id} ({one.file}{f':{one.line}' if edits[one.file] else ''}): {percent(one.similarity)} like "
        f"{one.twin}, which stays; passed all {one.runs:,} runs since {(one.since or '')[:10]}"
        for one in pruning.proposed
    ]
    if lines:
        say("\n".join(lines))
    for note in pruning.notes:
        say(f"  {note}", "yellow")
