"""A document to a Case."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

from msgspec import UNSET

from casewatch.core.model import OWN_CHECKS, Case, Check, tag_name
from casewatch.core.redaction import excerpt
from casewatch.core.settings import CaseFile
from casewatch.core.values import Json, KeyPath, Numeral, as_text, digest, map_leaves, normal
from casewatch.formats.documents import Document, as_list
from casewatch.loading.case_files import SheetRow
from casewatch.loading.expectations import bind_expected, keep_spelling, read_checks, read_criteria
from casewatch.loading.notation import QUOTES, as_meant
from casewatch.loading.references import References

NO_CHECKS = "no_checks"  # the code of the problem that a case has no expectation
_USES_EXPECTED = re.compile(r"\b(expected|reference)\b", re.IGNORECASE)
_KEYS = {"input", "exact", "assert", "rubric", "expected"}
_IF_DATA = "; if it is no case, start its name with _"


class Shared(NamedTuple):
    """What a suite gives to each of its cases."""

    checks: tuple[Check, ...] = ()
    rubric: tuple[str, ...] = ()
    grader_prompt: str = "rubric"
    repeat: int = 1

    @property
    def uses_expected(self) -> bool:
        by_check = any(check.value is UNSET or check.kind in OWN_CHECKS for check in self.checks)
        return by_check or any(map(_USES_EXPECTED.search, self.rubric))


def read_tags(value: Json, document: Document, path: KeyPath) -> list[str]:
    """A list, or text with commas."""
    tags: list[str] = []
    for item in as_list(value):
        if item is None or isinstance(item, dict | list):
            document.refuse(path, f"a tag should be a word, but is {excerpt(item)}")
        else:
            words = re.split(r"[,;\n，；、]", as_text(item))
            tags += filter(None, (tag_name(word.strip().strip(QUOTES)) for word in words))
    return tags


@cache
def _is_misspelt_critical(tag: str) -> bool:
    """A case that was meant to be critical, and is not, would fail in silence."""
    if tag == "critical":
        return False
    tag = unicodedata.normalize("NFKC", tag)
    if len(set(tag) & set("critical")) < 5:
        return False
    if "critical" in re.split(r"[][\s|'\"“”‘’!*`#@(){}/\u200b\ufeff]+", tag) and not re.search(r"\bno[nt]\b", tag):
        return True
    if abs(len(tag) - len("critical")) > 1:
        return False
    from rapidfuzz.distance import OSA

    return OSA.distance(tag, "critical") == 1


def row_id(value: Json) -> str:
    """Reordering rows, or saving them another way, keeps this id."""
    return digest(map_leaves(value, lambda leaf: float(leaf) if isinstance(leaf, Numeral) else leaf))[:12]


def _find_cell(check: Check, document: Document) -> str | None:
    if isinstance(document, SheetRow) and isinstance(check.value, list | dict) and len(check.value) == 1:
        (text,) = check.value
        return text if isinstance(text, str) and text in document.texts else None
    return None


def read_case(document: Document, within: str, shared: Shared, references: References) -> Case | None:
    """`within` is the file's path inside the suite. Faults are noted in the document."""
    if not isinstance(document.value, dict):
        found = {list: "a list; give each case its own file, or use .jsonl", type(None): "empty"}
        what = found.get(type(document.value), "text")
        document.refuse((), f'a case should have "input:" and what to check, but this is {what}{_IF_DATA}')
        return None
    file = document.convert(document.value, CaseFile)
    misspelt = file is None
    if misspelt and not document.row and _KEYS.isdisjoint(map(str.lower, document.value)):
        document.problems.clear()
        document.refuse((), f'a case should have "input:" and what to check, but this has neither{_IF_DATA}')
        return None
    if file is None:  # read on with the keys that are valid, to find the other faults too
        valid = {key: document.value[key] for key in ("tags", "exact", "expected", "rubric") if key in document.value}
        file = CaseFile(input="", assert_=document.value.get("assert"), **valid)

    def field(key: str, value: Json) -> Json:
        if type(value) is str or value is UNSET:
            return value
        read = references.resolve if isinstance(value, dict | list) else keep_spelling
        value = read(value, document, (key,))
        if value is None:
            document.refuse((key,), f'"{key}" is empty; write "" for empty text')
        return value

    given, exact, expected = field("input", file.input), field("exact", file.exact), field("expected", file.expected)
    checks, criteria = [], read_criteria(file.rubric, document)
    own = list(read_checks(file.assert_, document, references))
    if exact is UNSET and not (file.assert_ or criteria or shared.uses_expected):
        exact = expected
    if exact is not UNSET:
        checks.append(Check("equals", "exact", exact))
    for check, path in [*((check, ()) for check in shared.checks), *own]:
        if ready := bind_expected(check, expected, document, path, references) if check.value is UNSET else check:
            checks.append(ready)
    criteria = shared.rubric + criteria
    if not (checks or criteria or misspelt or document.problems):
        document.refuse((), 'this case checks nothing; add "exact:", "assert:" or "rubric:"', NO_CHECKS)
    for key in ("assert", "rubric"):
        if key in document.value and not document.value[key] and not document.problems and document.row is None:
            document.refuse((key,), f'"{key}" is empty; indent its items under it, or remove it')

    *folders, name = unicodedata.normalize("NFC", within).split("/")
    if draft := bool(folders and folders[0].lower() == "drafts"):
        del folders[0]
    tags = tuple(dict.fromkeys([*map(tag_name, folders), *read_tags(file.tags, document, ("tags",))]))
    for tag in filter(_is_misspelt_critical, tags):
        fix = "fix it, and put commas between tags"
        document.refuse(("tags",), f'the tag "{tag}" is not "critical", so it would not block; {fix}')
    if file.id is None:
        case_id = row_id(given) if document.row else "/".join([*folders, name.rpartition(".")[0]])
    elif isinstance(file.id, dict | list) or not (case_id := normal(as_text(file.id))) or "\0" in case_id:
        document.refuse(("id",), f'"id" should be a short text, but is {excerpt(file.id)}')
    if document.problems:
        return None

    expected = None if expected is UNSET else expected
    tool_results = file.tool_results and references.resolve(file.tool_results, document, ("tool_results",))
    prompt = file.grader_prompt or shared.grader_prompt
    examples = file.examples and references.resolve([file.examples.good, file.examples.bad], document, ("examples",))
    return Case(
        id=case_id,
        file=document.file,
        line=document.row or 1,
        input=given,
        tags=tags,
        draft=draft,
        checks=tuple(as_meant(check, _find_cell(check, document)) for check in checks),
        rubric=criteria,
        grader_prompt=prompt,
        expected=expected,
        good=tuple(examples[0]) if examples else (),
        bad=tuple(examples[1]) if examples else (),
        tool_results=tool_results,
        repeat=file.repeat or shared.repeat,
        source=None if file.source is None else as_text(file.source),
        notes=None if file.notes is None else as_text(file.notes),
        # Of the checks as they were typed, so that reading them better leaves baselines valid.
        hash=digest(given, checks, criteria, criteria and prompt, expected, tool_results),
    )
