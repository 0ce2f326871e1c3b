"""`connect`."""

import difflib
from importlib.resources import files

import click

from casewatch.cli.output import apply_option, json_option, print_json
from casewatch.core.errors import Problem, UsageError
from casewatch.core.files import read_text, write_whole
from casewatch.core.project import find_project
from casewatch.reporting.console import say

_WHEN = "Use when changing a prompt, model, retrieval or tool, when the AI gave a wrong answer, or when evals fail."
_SKILL = f"name: casewatch\ndescription: Runs and grows this project's evals. {_WHEN}"
_CLIENTS = {  # the file that each reads, and its front matter
    "claude-code": (".claude/skills/casewatch/SKILL.md", _SKILL),
    "codex": (".agents/skills/casewatch/SKILL.md", _SKILL),
    "cursor": (".cursor/rules/casewatch.mdc", f"description: {_WHEN}\nalwaysApply: false"),
    "generic": (".agents/skills/casewatch/SKILL.md", _SKILL),
}


@click.command("connect")
@click.option("--client", required=True, type=click.Choice(list(_CLIENTS)), help="The coding agent.")
@apply_option
@json_option
def connect_command(client: str, apply: bool, as_json: bool) -> None:
    """Install one short skill that teaches a coding agent to run and grow the evals, and never to weaken them.

    A skill that is there and differs is replaced only with --apply.

    \b
    Example:
      casewatch connect --client claude-code
    """
    root, (name, front_matter) = find_project().root, _CLIENTS[client]
    path = root / name
    if path.is_symlink() or not path.resolve().is_relative_to(root):
        raise UsageError(Problem("is a link, or leads out of the project, so it is not written", name))
    text = f"---\n{front_matter}\n---\n\n{files('casewatch.tools.evalgate').joinpath('skill.md').read_text('utf-8')}"
    old = read_text(path, name).replace("\r\n", "\n") if path.exists() else None
    action = "create" if old is None else "unchanged" if old == text else "replace"
    written = action == "create" or (action == "replace" and apply)
    if written:
        write_whole(path, text)
    if as_json:
        print_json({"client": client, "file": name, "action": action, "written": written})
    elif old is not None and old != text:
        say("".join(difflib.unified_diff(old.splitlines(True), text.splitlines(True), name, name)))
        say(f"Replaced {name}." if written else f"{name} differs, and is left as it is. To replace it, add --apply.")
    else:
        say(f"Wrote {name}. Commit it, so that everyone's agent has it." if written else f"{name} is up to date.")
