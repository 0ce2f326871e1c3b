"""`validate --examples`."""

from casewatch.cli.output import print_json
from casewatch.core.model import Case, Suite
from casewatch.core.project import Project
from casewatch.core.words import plural
from casewatch.reporting.console import say
from casewatch.tools.cases.examples import exit_code, judge_examples


def validate_examples(project: Project, suites: list[Suite], chosen: dict[str, list[Case]], as_json: bool) -> int:
    found = {suite.name: judge_examples(project, suite, chosen[suite.name]) for suite in suites}
    everything = [example for examples in found.values() for example in examples]
    bare = {name: [case.id for case in cases if not (case.good or case.bad)] for name, cases in chosen.items()}
    code = exit_code(everything)
    if as_json:
        print_json({"valid": not code, "examples": everything, "without_examples": bare})
        return code
    for name, examples in found.items():
        broken = [example for example in examples if not example.holds]
        for example in broken:
            say(f"{example.file}:{example.line}: {example.fault}", "magenta" if example.status == "error" else "red")
        if not examples:
            say(f"{name}: valid, but no case has examples, so nothing is proven", "yellow")
            continue
        rest = f"; {plural(len(bare[name]), 'case')} with none" if bare[name] else ""
        held = f"{len(examples) - len(broken):,} of {plural(len(examples), 'example')} as expected"
        say(f"{name}: {held}{rest}", "red" if broken else "green")
    return code
