"""Whether a suite's parts fit: its files exist, its cases have what they need, and each gate rule can fail."""

import os
import posixpath
from typing import TYPE_CHECKING

from casewatch.calls.callers import embedding_model
from casewatch.calls.watching import watched
from casewatch.checks import has_trait
from casewatch.checks.rubric import template_fault
from casewatch.core.errors import Problem, UsageError, suggest
from casewatch.core.files import decode, read_text
from casewatch.core.model import Case, Gate
from casewatch.core.project import Project, kit
from casewatch.core.settings import SuiteFile
from casewatch.core.values import KeyPath
from casewatch.formats.documents import Document
from casewatch.loading.references import References
from casewatch.loading.tree import Disk, Tree
from casewatch.systems.command import arguments

if TYPE_CHECKING:
    from casewatch.contracts.model import Contract


def check_files(settings: SuiteFile, document: Document, project: Project, references: References) -> None:
    on_disk = isinstance(references.tree, Disk)  # an old commit's system is never run
    for role, system in (("system", settings.system), ("grader", settings.grader)):
        if not system:
            continue
        module = (system.python or "").rpartition(":")[0]
        files: dict[KeyPath, str | None] = {
            (role, "python"): module if module.endswith(".py") else None,
            (role, "replay"): system.replay,
            (role, "openai", "prompt"): system.openai.prompt if system.openai else None,
        }
        for path, name in files.items():
            if name:
                references.used.add(posixpath.normpath(name))
                if on_disk and not os.path.isfile(project.root / name):
                    document.refuse(path, f'no file "{name[:80]}"; paths here start at the project root')
        try:
            references.used.update(map(posixpath.normpath, arguments(system.command or [])))
        except ValueError:
            continue  # said already
        try:
            if on_disk and system.watched:
                watched(system.watched, project.root)
        except UsageError as error:
            document.refuse((role, "watch"), str(error))
        except (OSError, ValueError) as error:
            document.refuse((role, "watch"), f"a `watch` pattern cannot be followed: {str(error)[:200]}")


def read_contract(gate: Gate, document: Document, references: References) -> "Contract | None":
    if not gate.contract:
        return None
    from casewatch.contracts.parsing import parse_contract

    if not (name := references.find(gate.contract, document, root_first=True)):
        document.refuse(("gate", "contract"), f'no file "{gate.contract}"; paths here start at the project root')
        return None
    try:
        return parse_contract(decode(references.tree.read(name), name), name, for_suite=True)
    except UsageError as error:
        document.problems += error.problems
        return None


def read_prompts(cases: list[Case], document: Document, tree: Tree) -> dict[str, str]:
    """The project's own template, or else the one that comes with casewatch."""
    prompts = {}
    for prompt, case in {case.grader_prompt: case for case in cases if case.rubric}.items():
        name = f"grader_prompts/{prompt.removeprefix('grader_prompts/').removesuffix('.md')}.md"
        try:
            if ".." not in name and tree.exists(name):
                text = decode(tree.read(name), name)
            elif ".." not in name and os.path.isfile(kit() / name):
                text = read_text(kit() / name)
            else:
                raise UsageError(Problem(f'no grader prompt "{prompt}"; it should be {name}', case.file, case.line))
            prompts[prompt] = text.replace("\r\n", "\n")
            if fault := template_fault(prompts[prompt]):
                raise UsageError(Problem(fault[0], name, fault[1]))
        except UsageError as error:
            document.problems += error.problems
    return prompts


def check_needs(settings: SuiteFile, cases: list[Case], document: Document) -> None:
    if not settings.grader and (graded := next((case for case in cases if case.rubric), None)):
        document.refuse(
            (), f'{graded.file} has a rubric, which needs a grader; add "grader: {{openai: {{model: ...}}}}"'
        )
    if not embedding_model(settings):
        for case in [case for case in cases if has_trait(case.checks, "embeds")][:1]:
            document.refuse((), f'{case.file} uses "similar", which needs a model; add "embeddings: {{model: ...}}"')


def check_gate(gate: Gate, settings: SuiteFile, cases: list[Case], document: Document) -> None:
    """A rule about a tag or a metric that no case has could never fail."""
    gated = [case for case in cases if not case.draft]
    if not gated or not settings.gate:
        return
    tags = {tag for case in gated for tag in case.tags}
    written = gate.critical_tags if settings.gate.critical_tags is not None else ()
    for key, names in (("critical_tags", written), ("tags", gate.tags)):
        for tag in [tag for tag in names if tag not in tags]:
            document.refuse(("gate", key, tag), f'no gated case has the tag "{tag}"{suggest(tag, tags)}')
    if gate.metrics:
        metrics = {"score"} | {check.name for case in gated for check in case.checks}
        metrics |= {"rubric" for case in gated if case.rubric}
        for name in gate.metrics.keys() - metrics:
            document.refuse(("gate", "metrics", name), f'no gated case has a check "{name}"{suggest(name, metrics)}')
