"""One promptfoo test as cases: one for each prompt, and each combination of its listed variables."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from casewatch.core.errors import UsageError
from casewatch.core.redaction import excerpt, redacted
from casewatch.core.values import Json, as_text, encode, is_number, leaves, map_leaves
from casewatch.formats.documents import as_list
from casewatch.formats.json_text import json_or_text
from casewatch.formats.yaml_text import parse_yaml
from casewatch.tools.cases.new_cases import UNFINISHED, NewCase, name_for, slug
from casewatch.tools.importers.promptfoo import EMBEDDINGS, MOST_CASES, Gap
from casewatch.tools.importers.promptfoo.assertions import MAPPED, Assertion, checks_for
from casewatch.tools.importers.promptfoo.sources import ConfigFiles, is_file, mapping, read_data
from casewatch.tools.importers.promptfoo.templates import js_text, render, resolve_variables

_TEST_KEYS = ("description", "vars", "assert", "metadata", "options")
_OPTIONS = ("prefix", "suffix", "repeat", "disableVarExpansion", "disableDefaultAsserts", "runSerially", "provider")
_ASSERTION_KEYS = ("type", "value", "threshold", "weight", "metric")
_NEARLY_A_RUBRIC = ("model-graded-closedqa", "g-eval")


class ConfigContext(NamedTuple):
    """What all the tests of a config share."""

    sources: ConfigFiles
    prompts: list[str | None]  # None makes the variables the input
    gaps: list[str]
    grader: Json  # the provider that grades, where the config names one
    can_grade: bool
    embeds: str | None  # the suite's embedding model
    repeat: Json


class ConvertedCase(NamedTuple):
    case: NewCase
    gaps: list[str]  # empty, or else the case is a draft


def merge_test(default: dict[str, Json], test: dict[str, Json], sources: ConfigFiles) -> dict[str, Json]:
    """A test with what `defaultTest`, or a scenario, adds to it."""
    whole = default | test
    for key in ("options", "metadata"):
        whole[key] = mapping(default.get(key), key) | mapping(test.get(key), key)
    whole["vars"] = {}
    for given in (*as_list(default.get("vars")), *as_list(test.get("vars"))):
        for part in map(read_data, sources.paths(given)) if isinstance(given, str) else [given]:
            whole["vars"] |= mapping(part, "vars")
    alone = mapping(test.get("options"), "options").get("disableDefaultAsserts") is True
    whole["assert"] = [*([] if alone else as_list(default.get("assert"))), *as_list(test.get("assert"))]
    return whole


def convert_test(test: dict[str, Json], context: ConfigContext) -> Iterator[ConvertedCase]:
    options = test["options"]
    gaps = [*context.gaps, *(f"it has `{key}`" for key in test if key not in _TEST_KEYS and test[key] is not None)]
    gaps += [f"it has `options.{key}`" for key in options if key not in _OPTIONS]
    for combination in _combinations(test["vars"], not options.get("disableVarExpansion"), context.sources, gaps):
        for number, prompt in enumerate(context.prompts, 1):
            folder = f"prompt-{number}/" if len(context.prompts) > 1 else ""
            yield _case(test, combination, prompt, folder, context, list(gaps))


def _combinations(given: dict[str, Json], expand: bool, sources: ConfigFiles, gaps: list[str]) -> Iterator[Json]:
    choices = []
    for value in given.values():
        many = expand and isinstance(value, list) and value and isinstance(value[0], str)
        items = value if many else [value]
        choices.append([loaded for item in items for loaded in _load_variable(item, sources, gaps)])
    if math.prod(map(len, choices)) > MOST_CASES:
        raise UsageError(f"the lists in a test's vars multiply to more than the limit of {MOST_CASES:,} cases")
    return (dict(zip(given, values, strict=True)) for values in itertools.product(*choices))


def _load_variable(value: Json, sources: ConfigFiles, gaps: list[str]) -> list[Json]:
    try:
        if isinstance(value, str) and value.startswith("package:"):
            raise Gap(f"{excerpt(value)} is code")
        if not is_file(value):
            if any(is_file(leaf) for _, leaf in leaves(value)):
                raise Gap("a variable names a file inside a list or mapping")
            return [value]
        return [
            encode(read_data(path)).decode() if path.suffix in (".yaml", ".yml") else sources.text(path).strip()
            for path in sources.paths(value)
        ]
    except Gap as gap:
        gaps.append(str(gap))
        return [value]


def _case(
    test: Json, variables: Json, prompt: str | None, folder: str, context: ConfigContext, gaps: list[str]
) -> ConvertedCase:
    fields: dict[str, Json] = {"input": variables, "assert": [], "rubric": []}
    try:
        variables = resolve_variables(variables)
        fields["input"] = _input(prompt, variables, test["options"])
    except Gap as gap:
        gaps.append(str(gap))
    for assertion in _flatten(test["assert"], gaps):
        try:
            _convert_assertion(assertion, variables, test["options"], context, fields)
        except Gap as gap:
            gaps.append(str(gap))
    if not (fields["assert"] or fields["rubric"]):
        gaps += [] if gaps else ["it asserts nothing"]
        fields["assert"] = [{"length": {"min": 1}}]  # a case must check something
    repeat = test["options"].get("repeat", context.repeat)
    fields["repeat"] = repeat if is_number(repeat) and repeat > 1 else None
    gaps, description = list(dict.fromkeys(gaps)), as_text(test.get("description") or "")
    name = folder + name_for(description or " ".join(as_text(leaf) for _, leaf in leaves(variables)), fields, gaps)
    tags = [slug(value) for _, value in leaves(test["metadata"]) if isinstance(value, str) and len(value) <= 40]
    fields["tags"] = list(dict.fromkeys(filter(None, tags))) + [UNFINISHED] * bool(gaps)
    notes = [description, *(f"Not carried over: {gap}" for gap in gaps)]
    fields |= {"source": context.sources.name, "notes": redacted("\n".join(filter(None, notes)))}
    return ConvertedCase(NewCase(name, fields, draft=bool(gaps)), gaps)


def _input(prompt: str | None, variables: dict[str, Json], options: dict[str, Json]) -> Json:
    template = js_text(options.get("prefix")) + (prompt or "") + js_text(options.get("suffix"))
    if isinstance(structure := json_or_text(template), str):
        variables = {
            k: render(v, variables, keep_unknown=True) if isinstance(v, str) else v for k, v in variables.items()
        }
        if prompt is None:
            if template:
                raise Gap("it has a prefix or suffix, and there is no prompt to take it")
            return variables
        text = render(template, variables)
        try:
            structure = parse_yaml(text, "prompt")[0] if text.lstrip().startswith("- role:") else json_or_text(text)
        except UsageError as error:
            raise Gap(str(error)) from None
    else:
        structure = map_leaves(structure, lambda leaf: render(leaf, variables) if isinstance(leaf, str) else leaf)
        text = as_text(structure)
    is_chat = isinstance(structure, list) and structure and all(isinstance(m, dict) and "role" in m for m in structure)
    if is_chat and any(is_file(leaf) for _, leaf in leaves(structure)):
        raise Gap("a message of the prompt names a file")
    return structure if is_chat else text


def _flatten(assertions: list[Json], gaps: list[str]) -> Iterator[dict[str, Json]]:
    for assertion in (mapping(item, "an assertion") for item in assertions):
        if assertion.get("weight") == 0:
            continue  # it always passes
        if assertion.get("type") != "assert-set":
            yield assertion
            continue
        if assertion.get("threshold") is not None:
            gaps.append("an assert-set has a `threshold`")
        yield from _flatten(as_list(assertion.get("assert")), gaps)


def _convert_assertion(
    assertion: Json, variables: Json, options: Json, context: ConfigContext, fields: dict[str, Json]
) -> None:
    """Add an assertion to the fields. Raises Gap where it is left out, or is carried only roughly."""
    word = as_text(assertion.get("type", assertion))
    kind, shown = word.removeprefix("not-"), f"{word} {excerpt(assertion.get('value') or '', 200)}".removesuffix(' ""')
    if kind not in MAPPED and word not in ("llm-rubric", *_NEARLY_A_RUBRIC):
        raise Gap(f"no check does the same as {shown}")
    if extra := [key for key in assertion if key not in _ASSERTION_KEYS]:
        raise Gap(f"{shown} has `{extra[0]}`")

    def fill(value: Json) -> Json:
        if is_file(value):
            return context.sources.data(value)
        return render(value, variables) if isinstance(value, str) else value

    value = assertion.get("value")
    value = [fill(item) for item in value] if isinstance(value, list) else fill(value)
    if kind.startswith("similar") and not context.embeds:
        raise Gap(f"{shown} needs `embeddings` in _suite.yaml")
    if kind in MAPPED:
        checks = checks_for(Assertion(kind, kind != word, value, assertion.get("threshold")))
        fields["assert"] += [check for check in checks if check not in fields["assert"]]
        if kind.startswith("similar") and (context.embeds != EMBEDDINGS or options.get("provider")):
            raise Gap(f"the threshold of {shown} was set for another embedding model")
        return
    if not (isinstance(value, str) and value.strip()):
        raise Gap(f"{shown} has no text to grade by")
    if not context.can_grade:
        raise Gap(f"{shown} needs a `grader` in _suite.yaml")
    fields["rubric"].append(value.strip())
    if kind in _NEARLY_A_RUBRIC or assertion.get("threshold") is not None:
        raise Gap(f"{shown} is scored in its own way; here it is a criterion that passes or fails")
    if options.get("provider") != context.grader:
        raise Gap(f"{shown} is graded by another model than the suite's grader")
