"""`promote`."""

import click

from casewatch.cli.output import json_option, print_json
from casewatch.core.project import find_project
from casewatch.core.words import plural
from casewatch.reporting.console import say
from casewatch.tools.cases.promotion import promote_drafts


@click.command("promote")
@click.argument("targets", nargs=-1, metavar="[SUITE | PATH | SUITE/ID]...")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only drafts with this tag. May be repeated.")
@json_option
def promote_command(targets: tuple[str, ...], tags: tuple[str, ...], as_json: bool) -> int:
    """Move drafts into the gate, at once. One whose examples do not hold stays a draft, and the exit code is 1.

    \b
    Examples:
      casewatch promote support/late-refund
      casewatch promote evals/support/drafts --tag refunds
    """
    moved, refused = promote_drafts(find_project(), targets, tags)
    if as_json:
        print_json({"promoted": moved, "refused": refused})
    else:
        for one in moved:
            say(f"{one['from']} -> {one['file']}")
        for one in refused:
            say(f"{one['file']}: {one['id']} stays a draft: {one['why']}", "red")
        if moved:
            say(f"Promoted {plural(len(moved), 'draft')}. For the gate's verdict: casewatch run", bold=True)
    return 1 if refused else 0
