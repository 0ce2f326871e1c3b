"""`accept`."""

import click

from casewatch import baseline
from casewatch.calls.callers import at_rest
from casewatch.cli.output import json_option, print_json
from casewatch.cli.whole_suites import gated_suites, no_sound_run
from casewatch.formats.files import write_whole
from casewatch.history.store import open_history
from casewatch.project import find_project
from casewatch.reporting.console import say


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
    notes: list[str] = []
    with open_history(project.reports, notes) as history:
        found = {suite.name: history.last_sound(suite.name, at_rest(suite, project).digest()) for suite in suites}
        lacking = [name for name, run_id in found.items() if not run_id]
        if lacking or not suites:
            raise no_sound_run(lacking, notes)
        runs = {run_id: history.run(run_id) for run_id in set(found.values()) if run_id}
    accepted = []
    for suite in suites:
        run = runs[found[suite.name] or ""]
        result = next(result for result in run.suites if result.name == suite.name)
        file = f"{suite.folder}/{baseline.FILE}"
        write_whole(project.root / file, baseline.baseline_lines(baseline.baseline_of(result, "")))
        accepted.append({"suite": suite.name, "file": file, "run": run.id, "score": result.score})
        if not as_json:
            say(f"{file}: {result.passed:,} of {result.total:,} pass, as in run {run.id}. Commit it.")
            if result.status == "BLOCK":
                say("That run was blocked. A baseline waives no threshold and no critical case.", "yellow")
    if as_json:
        print_json({"accepted": accepted})
