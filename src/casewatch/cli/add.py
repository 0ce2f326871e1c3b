"""`add`."""

import shlex
import sys
from typing import Any

import click

from casewatch.cli.output import json_option, print_json
from casewatch.cli.run import show
from casewatch.core.errors import UsageError
from casewatch.core.files import decode, read_text
from casewatch.core.project import Project, find_project
from casewatch.core.redaction import holds_secret, redact
from casewatch.core.values import Json, encode
from casewatch.core.words import plural
from casewatch.formats.json_text import json_or_text, parse_json
from casewatch.reporting.console import say
from casewatch.reporting.excerpts import clip
from casewatch.tools.cases.examples import exit_code
from casewatch.tools.cases.incident import as_conversation, run_new_case, split_target, without_secrets, write_case

_SHOWN = 8  # lines of the new file


@click.command("add")
@click.argument("target", required=False, metavar="[[SUITE/]NAME]")
@click.option("--input", "text", metavar="TEXT", help="What the system is asked; - reads it from stdin.")
@click.option("--input-json", metavar="JSON", help="An input that is a mapping or a conversation; - reads stdin.")
@click.option("--conversation", metavar="FILE", help="A chat to play again, turn by turn; - reads stdin.")
@click.option("--exact", metavar="TEXT", help="The whole right answer. A JSON object or list is compared by value.")
@click.option("--expected", metavar="TEXT", help="A reference for the suite's own checks and the grader; may be JSON.")
@click.option("--contains", multiple=True, metavar="TEXT", help="Text that the answer must have. May be repeated.")
@click.option("--not-contains", multiple=True, metavar="TEXT", help="Text that it must not have. May be repeated.")
@click.option("--rubric", multiple=True, metavar="CRITERION", help="What the grader must find true. May be repeated.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="May be repeated; `critical` blocks on its own.")
@click.option("--source", metavar="TEXT", help="Where the case comes from, such as a ticket.")
@click.option("--bad", multiple=True, metavar="ANSWER", help="The wrong answer, kept to check that it fails.")
@click.option("--good", multiple=True, metavar="ANSWER", help="A right answer, kept to check that it passes.")
@click.option("--draft", is_flag=True, help="Put it in drafts/, where it runs but never gates.")
@json_option
def add_command(target: str | None, conversation: str | None, draft: bool, as_json: bool, **given: Any) -> int:
    """Write one case, run it, and say whether it reproduces the incident. On a terminal, ask for what is missing.

    Exits 0 once the case is written and judged, red or green; 1 if its examples do not hold; 3 for an error.

    \b
    Examples:
      casewatch add support/late-refund --input "A refund after 45 days?" --contains "30 days" --bad "Of course!"
      casewatch add support/long-mail --input - --rubric "Offers a next step" < mail.txt
      casewatch add support/asks-twice --conversation chat.json --not-contains "order number"
      casewatch add
    """
    project = find_project()
    if conversation and (not target or given["text"] is not None or given["input_json"] is not None):
        raise UsageError("--conversation needs SUITE/NAME, and takes the place of --input")
    if target is None or (given["text"] is None and given["input_json"] is None and not conversation):
        if as_json or not sys.stdin.isatty() or "-" in (given["text"], given["input_json"]):
            raise UsageError("give SUITE/NAME and --input, or run `casewatch add` on a terminal to be asked")
        from casewatch.cli.add_questions import ask

        target, given = ask(project, split_target(project, target) if target else None, given)
    suite_name, name = split_target(project, target)
    fields = _read_fields(**(given | {"text": ""} if conversation else given))
    if conversation:
        text = decode(sys.stdin.buffer.read(), "stdin") if conversation == "-" else read_text(conversation)
        fields = as_conversation(project, suite_name, fields, text, "stdin" if conversation == "-" else conversation)
    suite, case = write_case(project, suite_name, name, without_secrets(fields), draft)
    if not as_json:
        _show_written(project, case.file)
    run, examples = run_new_case(project, suite, case)
    result = run.suites[0].cases[0]
    reproduced = {"fail": True, "pass": False}.get(result.status)
    if as_json:
        facts = {"suite": suite.name, "id": case.id, "file": case.file, "draft": case.draft, "status": result.status}
        print_json(facts | {"reproduced": reproduced, "examples": examples, "case": result})
    else:
        show(run, project.reports / "latest", as_json=False, verbose=False)
        say()
        for example in examples:
            if not example.holds:
                say(f"{case.file}: {example.fault}", "red")
        say(_meaning(reproduced, shlex.quote(f"{suite.name}/{case.id}")), bold=True)
    return run.exit_code if run.signal or reproduced is None else exit_code(examples)


def _show_written(project: Project, file: str) -> None:
    """So that what a shell did to an argument is seen."""
    lines = (project.root / file).read_text("utf-8").splitlines()
    say(f"Wrote {file}")
    if holds_secret(lines):
        say("  A check names a secret, so the file holds it. Commit it only if it is made up.", "yellow")
    for line in lines[:_SHOWN]:
        say(f"  {clip(redact(line), 200)}")
    say(f"  ... and {plural(len(lines) - _SHOWN, 'more line')}\n" if len(lines) > _SHOWN else "")


def _read_fields(text: str | None, input_json: str | None, exact: str | None, **given: Any) -> dict[str, Json]:
    if text is not None and input_json is not None:
        raise UsageError("give either --input or --input-json")
    try:
        encode([text, input_json, exact, given])
    except UnicodeEncodeError:
        raise UsageError("an argument is not UTF-8 text") from None
    value: Json = input_json if text is None else text
    if value == "-":
        value = decode(sys.stdin.buffer.read(), "stdin").replace("\r\n", "\n").removesuffix("\n")
        if not value.strip():
            raise UsageError("nothing came on stdin, so there is no input")
    if text is None:
        try:
            value = parse_json(value)
        except ValueError as error:
            raise UsageError(f"--input-json is not valid JSON: {error}") from None
    return {
        "input": value,
        "tags": list(given["tags"]),
        "source": given["source"],
        "exact": None if exact is None else json_or_text(exact),
        "expected": None if given["expected"] is None else json_or_text(given["expected"]),
        "assert": [{check: needle} for check in ("contains", "not_contains") for needle in given[check]],
        "rubric": list(given["rubric"]),
        "examples": {"good": list(given["good"]), "bad": list(given["bad"])},
    }


def _meaning(reproduced: bool | None, target: str) -> str:
    if reproduced is None:
        return f"The case is written, but could not be judged. Once that is fixed: casewatch run {target}"
    if reproduced:
        return f"The case reproduces the incident. After the fix: casewatch run {target}"
    return (
        "The case passes, so it does not reproduce the incident: that is fixed, the checks are too loose,\n"
        f"or it happens only at times (try: casewatch run {target} --repeat 10)."
    )
