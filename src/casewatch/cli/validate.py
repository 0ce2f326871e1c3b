"""`validate`."""

from pathlib import Path

import click

from casewatch.cli.output import json_option, print_json
from casewatch.core.errors import UsageError
from casewatch.core.project import find_project
from casewatch.core.words import plural
from casewatch.reporting.console import say


@click.command("validate")
@click.argument("targets", nargs=-1, metavar="[SUITE | PATH | CONTRACT]...")
@click.option("--examples", is_flag=True, help="Also prove that good examples pass and bad ones fail.")
@click.option("--strict", is_flag=True, help="Count a contract's warnings as errors.")
@json_option
def validate_command(targets: tuple[str, ...], examples: bool, strict: bool, as_json: bool) -> int:
    """Check suites or a contract for mistakes. Only --examples may call the grader.

    \b
    Examples:
      casewatch validate
      casewatch validate support --examples
      casewatch validate ci/contract.yaml
    """
    if len(targets) == 1 and _is_contract(Path(targets[0])):
        from casewatch.cli.validate_contract import validate_contract

        return validate_contract(targets[0], strict, as_json)
    from casewatch.loading.selection import choose, read_targets
    from casewatch.loading.suites import load_suites
    from casewatch.runner.plan import find_empty_suites

    project = find_project()
    wanted = read_targets(project, targets)
    suites = load_suites(project, wanted.suites)
    if problems := find_empty_suites(suites):
        raise UsageError(*problems)
    chosen = choose(suites, wanted)
    if examples:
        from casewatch.cli.examples import validate_examples

        return validate_examples(project, suites, chosen, as_json)
    counts = [
        {
            "name": suite.name,
            "cases": len(suite.cases),
            "drafts": sum(c.draft for c in suite.cases),
            "strays": suite.strays,
        }
        for suite in suites
    ]
    if as_json:
        print_json({"valid": True, "suites": counts})
        return 0
    for suite in suites:
        drafts = sum(case.draft for case in suite.cases)
        say(
            f"{suite.name}: {plural(len(suite.cases) - drafts, 'case')} and {plural(drafts, 'draft')}, all valid",
            "green",
        )
        for stray in suite.strays:
            say(f"  {stray} is not a case, and is not used by any")
    return 0


def _is_contract(path: Path) -> bool:
    """A file, there or not, that is in no suite."""
    in_suite = any((folder / "_suite.yaml").exists() for folder in path.absolute().parents)
    return not in_suite and (path.is_file() or path.suffix.lower() in (".yaml", ".yml", ".json"))
