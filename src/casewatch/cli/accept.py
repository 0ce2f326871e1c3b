"""`accept`."""

import click

from casewatch.cli.output import json_option, print_json
from casewatch.core.model import Suite
from casewatch.core.project import find_project
from casewatch.core.words import some
from casewatch.reporting.console import say
from casewatch.tools.thresholds.accept import Accepted, accept_suites
from casewatch.tools.thresholds.whole_suites import gated_suites

_NAMED = 20


@click.command("accept")
@click.argument("names", nargs=-1, metavar="[SUITE]...")
@json_option
def accept_command(names: tuple[str, ...], as_json: bool) -> None:
    """Write _baseline.jsonl from the last complete, error-free run of the present files. It waives no rule.

    \b
    Example:
      casewatch run && casewatch accept
    """
    project = find_project()
    suites = gated_suites(project, names)
    accepted = accept_suites(project, suites)
    if as_json:
        print_json({"accepted": accepted})
        return
    for suite, one in zip(suites, accepted, strict=True):
        _show(suite, one)


def _show(suite: Suite, one: Accepted) -> None:
    say(f"{one.file}: {one.passed:,} of {one.total:,} pass, as in run {one.run}. Commit it.")
    if one.failing:
        say(f"  Now accepted as failing: {some(one.failing, _NAMED)}", "yellow")
    if one.fixed:
        say(f"  Fixed: {some(one.fixed, _NAMED)}")
    for reason in one.blocked_by:
        say(f"  Still blocked, since a baseline waives no rule: {reason}", "yellow")
    if one.first and suite.gate.max_newly_failing is None:
        say("  To block whenever a case that passes here fails, whatever the score, set `gate.max_newly_failing` to 0.")
