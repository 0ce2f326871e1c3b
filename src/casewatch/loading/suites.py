"""The `evals/` folder to Suites."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from casewatch.errors import Problem, UsageError
from casewatch.formats.documents import Document, parse_document
from casewatch.formats.files import decode
from casewatch.loading.case_files import EXTENSIONS, documents
from casewatch.loading.cases import Shared, read_case
from casewatch.loading.coherence import check_files, check_gate, check_needs, read_contract, read_prompts
from casewatch.loading.expectations import read_checks, read_criteria
from casewatch.loading.references import References
from casewatch.loading.suite_file import read_gate, read_settings
from casewatch.loading.tree import Disk, Tree
from casewatch.model import Case, Suite
from casewatch.project import Project
from casewatch.settings import SuiteFile
from casewatch.values import Json

SUITE_FILE = "_suite.yaml"
_NEARLY_A_CASE = re.compile(
    r".*\.((ya?ml|jsonl?|csv)(\.txt|\.rtf|\s+)|yam|ymal|yalm|yaml[a-z]|yml[a-z]|ndjson|tsv|xlsx?)"
)


def suite_names(names: Iterable[str]) -> list[str]:
    return [
        name.split("/")[1]
        for name in names
        if name.endswith(f"/{SUITE_FILE}") and name.count("/") == 2 and not _is_hidden(posixpath.dirname(name))
    ]


def _is_hidden(name: str) -> bool:
    return "/_" in name or "/." in name


def _is_case(name: str) -> bool:
    return "." in name and name.rpartition(".")[2].lower() in EXTENSIONS


def load_suites(
    project: Project,
    only: Collection[str] | None = None,
    overrides: Mapping[str, Json] = {},
    tree: Tree | None = None,
) -> list[Suite]:
    """All the suites, or those named. Raises UsageError with every fault in them."""
    tree = tree or Disk(project.root)
    names = tree.names("evals")
    found, references = suite_names(names), References(tree)
    by_folder: dict[str, list[str]] = {}
    for name in names:
        by_folder.setdefault(name.split("/")[1], []).append(name)
    suites, problems = [], []
    for suite in found:
        if only is None or suite in only:
            try:
                suites.append(_load_suite(suite, by_folder[suite], project, overrides, references))
            except UsageError as error:
                problems += error.problems
    # Only a load of every suite knows all the files that cases refer to.
    if len(suites) == len(found) or only is None:
        outside = (names for folder, names in by_folder.items() if folder not in found)
        problems += (problem for names in outside for problem in _outside(names, references.used))
    if not problems:
        problems += _contract_problems(suites, found)
    if problems:
        raise UsageError(*dict.fromkeys(problems))
    return suites


def _outside(names: list[str], used: set[str]) -> list[Problem]:
    cases = [name for name in names if _is_case(name) and not _is_hidden(name) and name not in used]
    if not cases:
        return []
    folder = "/".join(cases[0].split("/")[:2]) if cases[0].count("/") > 1 else "evals/NAME"
    near = next((name for name in names if re.fullmatch(r"_?suite\.ya?ml.*", posixpath.basename(name).lower())), None)
    fix = f"rename {near} to {folder}/{SUITE_FILE}" if near else f"move it into a suite, or add {folder}/{SUITE_FILE}"
    more = f" (nor would {len(cases) - 1} more beside it)" if len(cases) > 1 else ""
    return [Problem(f"is outside any suite, so it would never run{more}; {fix}", cases[0], 1)]


def _contract_problems(suites: list[Suite], found: list[str]) -> list[Problem]:
    """A contract's rules for a suite that does not apply it would never be judged."""
    problems: list[Problem] = []
    for suite in suites:
        if suite.contract and suite.gate.contract:
            from casewatch.contracts.suite import eval_names, parse_suite_contract

            users = {other.name for other in suites if other.gate.contract == suite.gate.contract}
            users |= set(found) - {other.name for other in suites}
            problems += (
                Problem(
                    f'"{name}" is not a suite that uses this contract; name one of {", ".join(sorted(users))}',
                    suite.gate.contract,
                )
                for name in eval_names(parse_suite_contract(suite.contract, suite.gate.contract))
                if name not in users
            )
    return problems


def shared_by(settings: SuiteFile, document: Document, references: References) -> Shared:
    checks = tuple(check for check, _ in read_checks(settings.assert_, document, references))
    return Shared(checks, read_criteria(settings.rubric, document), settings.grader_prompt, settings.repeat)


def _load_suite(
    name: str, names: list[str], project: Project, overrides: Mapping[str, Json], references: References
) -> Suite:
    tree, file = references.tree, f"evals/{name}/{SUITE_FILE}"
    try:
        document = parse_document(decode(tree.read(file), file), file)
        settings = read_settings(document, project.env, overrides)
    except UsageError as error:
        document, settings = Document(None, file), None
        document.problems = error.problems
    raw = document.value if isinstance(document.value, dict) else {}
    stand_in = SuiteFile(system=None, assert_=raw.get("assert"), rubric=raw.get("rubric"))  # type: ignore[arg-type]
    shared = shared_by(settings or stand_in, document, references)
    gate = read_gate(settings.gate if settings else None, document)
    if settings:
        check_files(settings, document, project, references)
    contract = read_contract(gate, document, references)
    cases, strays, problems = _load_cases(f"evals/{name}/", names, shared, references)
    if document.problems:  # its checks may be the ones that a case seems to lack
        problems = [
            problem
            for problem in problems
            if "checks nothing" not in problem.message
            or not (raw.keys() - SuiteFile.__struct_encode_fields__ or raw.get("assert"))
        ]
    prompts = read_prompts(cases, document, tree)
    if settings:
        check_needs(settings, cases, document)
        if not problems:
            check_gate(gate, settings, cases, document)
    if settings is None or problems or document.problems:
        raise UsageError(*document.problems, *problems)
    settings = replace(settings, assert_=references.resolved(settings.assert_, document, ("assert",)))
    return Suite(
        name=name, settings=settings, gate=gate, cases=tuple(cases), prompts=prompts, contract=contract, strays=strays
    )


def _load_cases(
    folder: str, names: list[str], shared: Shared, references: References
) -> tuple[list[Case], tuple[str, ...], list[Problem]]:
    cases: list[Case] = []
    faults: dict[str, list[Problem]] = {}
    others = []
    for name in names:
        if name.endswith(f"/{SUITE_FILE}") and name != folder + SUITE_FILE and not _is_hidden(posixpath.dirname(name)):
            faults[name] = [Problem("suites cannot be nested; move this folder directly under evals/", name, 1)]
        elif _is_hidden(name):
            continue
        elif not name.isprintable() and any("\ud800" <= letter <= "\udfff" for letter in name):
            faults[name] = [Problem("the file's name is not UTF-8; rename it", ascii(name))]
        elif _is_case(name):
            try:
                for document in documents(name, references.tree):
                    unreadable = document.problems and document.value is None
                    if not unreadable and (case := read_case(document, name.removeprefix(folder), shared, references)):
                        cases.append(case)
                    if document.problems:
                        faults.setdefault(name, []).extend(sorted(document.problems, key=lambda p: p.line or 0))
            except UsageError as error:
                faults.setdefault(name, []).extend(error.problems)
        elif _NEARLY_A_CASE.fullmatch(name.lower()):
            fix = f"a case file ends in .{', .'.join(EXTENSIONS)}; rename it, or start its name with _"
            faults[name] = [Problem(f"would never run: {fix}", name, 1)]
        else:
            others.append(name)
    used = references.used
    cases = [case for case in cases if case.file not in used]
    problems = [problem for name, found in faults.items() if name not in used for problem in found]
    first: dict[str, Case] = {}
    for case in cases:
        if (twin := first.setdefault(case.id, case)) is not case:
            message = f'the id "{case.id}" is also that of {twin.file}:{twin.line}; remove one, or give it its own "id"'
            problems.append(Problem(message, case.file, case.line))
    return cases, tuple(name for name in others if name not in used), problems
