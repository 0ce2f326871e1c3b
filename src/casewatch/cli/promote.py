"""`promote`."""

import click

from casewatch.cli.output import json_option, print_json
from casewatch.core.errors import UsageError
from casewatch.core.project import find_project
from casewatch.core.words import plural, some
from casewatch.loading.selection import choose, read_targets
from casewatch.loading.suites import load_suites
from casewatch.reporting.console import say
from casewatch.tools.cases.promotion import plan_promotion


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
    project = find_project()
    wanted = read_targets(project, targets)
    suites = load_suites(project, wanted.suites)
    drafts = {name: [case for case in cases if case.draft] for name, cases in choose(suites, wanted, tags).items()}
    if not any(drafts.values()):
        raise UsageError(f"there is no draft{' among these cases' if targets or tags else ''} to promote")
    if not (targets or tags):
        names = [f"{name}/{case.id}" for name, cases in drafts.items() for case in cases]
        raise UsageError(f"name the drafts to promote, or their suite for all of them: {some(names)}")
    plans = [plan_promotion(project, suite, drafts[suite.name]) for suite in suites]
    for plan in plans:
        plan.change.write(project)
    moved = [{"suite": p.change.suite, "id": c.id, "from": c.file, "file": new} for p in plans for c, new in p.moves]
    refused = [{"suite": p.change.suite, "id": c.id, "file": c.file, "why": why} for p in plans for c, why in p.refused]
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
