"""`list` and `schema`."""

import click

from casewatch.cli.output import json_option, print_as_is, print_json
from casewatch.core.project import find_project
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
        (suite, case, [*dict.fromkeys(check.name for check in case.checks), *["rubric"] * bool(case.rubric)])
        for suite, cases in chosen.items()
        for case in cases
    ]
    if as_json:
        keys = ("id", "file", "line", "tags", "draft")
        print_json(
            {"cases": [{"suite": s, **{key: getattr(c, key) for key in keys}, "checks": n} for s, c, n in found]}
        )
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
