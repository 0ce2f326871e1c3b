"""`synthesize`."""

import shlex
import textwrap
from pathlib import Path

import click

from casewatch.cli.output import apply_option, json_option, print_json
from casewatch.core.errors import Problem, UsageError
from casewatch.core.project import find_project
from casewatch.core.words import plural
from casewatch.reporting.console import say
from casewatch.tools.cases.case_text import yaml_text
from casewatch.tools.cases.new_cases import load_suite, pick_suite
from casewatch.tools.evalgate.quality_profile import Proposals, plan_drafts, proposals, read_profile, uncovered

_WORDS = {"edited": "kept, as edited", "promoted": "kept, in the gate"}


@click.command("synthesize")
@click.option(
    "--profile",
    "path",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Such as evalgate.quality.json.",
)
@click.option("--suite", "name", metavar="SUITE", help="Where the drafts go; needed where there are several.")
@apply_option
@json_option
def synthesize_command(path: Path, name: str | None, apply: bool, as_json: bool) -> None:
    """Make a draft of each example in an EvalGate quality profile. Calls no model.

    \b
    Example:
      casewatch synthesize --profile evalgate.quality.json --suite support --apply
    """
    project, profile = find_project(), read_profile(path)
    suite = load_suite(project, pick_suite(project, name))
    if not suite.settings.grader:
        fix = 'the drafts have rubrics, which need a grader; add "grader: {openai: {model: ...}}"'
        raise UsageError(Problem(fix, f"{suite.folder}/_suite.yaml", 1))
    change, drafts = plan_drafts(project, suite, profile)
    after = change.tried(project)
    gaps, proposed = uncovered(profile, after), proposals(profile, after)
    if apply:
        change.write(project)
    if as_json:
        facts = {"suite": suite.name, "applied": apply, "drafts": drafts, "uncovered": gaps}
        print_json(facts | {"proposed": proposed._asdict()})
        return
    for draft in drafts:
        say(f"{_WORDS.get(draft.action, draft.action):18}{draft.file}")
    if change.added and not apply:
        file, content = next(iter(change.added.items()))
        _show(f"{file} would be:", content.decode().partition("\n")[2])
    if gaps:
        _show("No case covers:", "".join(f"{name}: {', '.join(values)}\n" for name, values in gaps.items()))
    _show_proposals(proposed, suite.name)
    count = plural(len(change.added), "draft")
    if not change.added:
        say("\nNothing to write.")
    elif apply:
        say(f"\nWrote {count}. Read them, then: casewatch promote {shlex.quote(suite.name)}", bold=True)
    else:
        say(f"\nNothing is written yet. To write {count}, add --apply.", bold=True)


def _show_proposals(proposed: Proposals, suite: str) -> None:
    if proposed.gate:
        _show(f"Proposed for evals/{suite}/_suite.yaml, after promotion:", yaml_text({"gate": proposed.gate}))
    if proposed.contract_rules:
        evals = [{"name": suite, "rules": proposed.contract_rules}]
        contract = {"version": 1, "name": suite, "required_evals": evals, "on_violation": {"action": "block"}}
        _show("Proposed as a file for `gate.contract`:", yaml_text(contract))
    if proposed.unmeasured:
        _show("Targets that nothing here measures (a check can take the `name`):", "\n".join(proposed.unmeasured))


def _show(title: str, text: str) -> None:
    say(f"\n{title}", bold=True)
    say(textwrap.indent(text.rstrip("\n"), "  "))
