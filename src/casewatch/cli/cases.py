"""The commands on the cases that a project has: `list`, `schema`, `promote` and `prune`."""

import click

from casewatch.cli.output import apply_option, json_option, print_as_is, print_json
from casewatch.core.errors import UsageError
from casewatch.core.project import find_project
from casewatch.core.words import percent, plural
from casewatch.loading.selection import choose, read_targets
from casewatch.loading.suites import load_suites
from casewatch.reporting.console import say


@click.command("list")
@click.argument("targets", nargs=-1, metavar="[SUITE | PATH]...")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only cases with this tag. May be repeated.")
@json_option
def list_command(targets: tuple[str, ...], tags: tuple[str, ...], as_json: bool) -> None:
    """List the cases, with their checks and tags.

    \b
    Example:
      casewatch list support --tag critical
    """
    project = find_project()
    wanted = read_targets(project, targets)
    chosen = choose(load_suites(project, wanted.suites), wanted, tags)
    found = [
        (suite, case, [*dict.fromkeys(check.name for check in case.all_checks), *["rubric"] * case.has_rubric])
        for suite, cases in chosen.items()
        for case in cases
    ]
    if as_json:
        keys = ("id", "file", "line", "tags", "draft")
        listed = [{"suite": s, **{key: getattr(c, key) for key in keys}, "checks": n} for s, c, n in found]
        print_json({"cases": listed})
        return
    rows = [
        (f"{suite}/{case.id}{' (draft)' * case.draft}", ", ".join(names), ", ".join(case.tags))
        for suite, case, names in found
    ]
    widths = [min(max((len(row[column]) for row in rows), default=0), 60) for column in (0, 1)]
    say("\n".join(f"{name:{widths[0]}}  {checks:{widths[1]}}  {tags}".rstrip() for name, checks, tags in rows))


@click.command("schema")
@click.argument("kind", type=click.Choice(["case", "suite"]), default="case")
def schema_command(kind: str) -> None:
    """Print the JSON Schema of a case file or of _suite.yaml, for completion in editors.

    \b
    Example:
      casewatch schema case > evals/_case.schema.json
    """
    from casewatch.core.settings import CaseFile, SuiteFile
    from casewatch.loading.editor_schema import editor_schema

    print_as_is(editor_schema(CaseFile if kind == "case" else SuiteFile))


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
    from casewatch.tools.cases.promotion import promote_drafts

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
    from casewatch.tools.cases.prune import prune_suites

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
        steady = f"{pruning.steady:,} of {plural(pruning.total, 'case')} passed every run for {plural(days, 'day')}"
        say(f"{pruning.suite}: {steady}; {len(pruning.proposed) or 'none'} can go.", bold=True)
        for one in pruning.proposed:
            place = f"{one.file}:{one.line}" if edits[one.file] else one.file
            record = f"passed all {one.runs:,} runs since {(one.since or '')[:10]}"
            say(f"  {one.id} ({place}): {percent(one.similarity)} like {one.twin}, which stays; {record}")
        for note in pruning.notes:
            say(f"  {note}", "yellow")
    cases = {one.file for pruning in prunings for one in pruning.proposed}
    for name in (name for name in removed if name not in cases):
        say(f"{name} goes too: only these cases refer to it.")
    if edits:
        count = plural(sum(len(pruning.proposed) for pruning in prunings), "case")
        say(f"Removed {count}." if apply else f"Nothing was changed; to remove {count}, add --apply.")
