"""promptfoo's assertions as checks that are at least as strict.

Ours trim the output, ignore letter case and see through a code fence; promptfoo's do none of that.
"""

import csv
import re
from collections.abc import Callable
from typing import NamedTuple

from casewatch.checks import KINDS
from casewatch.core.errors import UsageError
from casewatch.core.redaction import excerpt
from casewatch.core.values import Json, as_text
from casewatch.formats.yaml_text import parse_yaml, plain_value
from casewatch.loading.expectations import check_name
from casewatch.tools.importers.promptfoo import Gap
from casewatch.tools.importers.promptfoo.templates import js_text

_NO_OUTER_SPACE = {"not_regex": r"\A\s|\s\Z", "name": "no_outer_space"}
_NO_FENCE = {"not_regex": r"\A\s*```", "name": "no_code_fence"}
_AN_OBJECT = r'\{(?:[^{}"]|"(?:\\.|[^"\\])*"|(?R))*+\}'
_CELL = re.compile(
    r"(?s)(not-)?(similar:(?:cosine|dot|euclidean)|trajectory:[a-z-]+|[a-z0-9-]+)(?:\(([0-9]+(?:\.[0-9]+)?)\))?(?::(.*))?"
)
_PIECE = re.compile(r"(?s)\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\.|\(\?<?.?|(?:[*+?]|\{[0-9]+,?[0-9]*\})\+?|\[\^?\]?|.")
_ASCII = {"d": "0-9", "w": "A-Za-z0-9_"}  # in Python these take in every script
_OUTSIDE = {"$": r"\Z", "{": r"\{", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)"}
# Types with no check here. In a CSV cell they must still be told from plain text, which means `equals`.
_OTHERS = """agent-rubric answer-relevance bleu classifier contains-html contains-sql contains-xml context-faithfulness
context-recall context-relevance conversation-relevance factuality finish-reason g-eval gleu guardrails is-html
is-refusal is-sql is-valid-function-call is-valid-openai-function-call is-valid-openai-tools-call is-xml javascript
levenshtein llm-rubric meteor model-graded-closedqa model-graded-factuality moderation perplexity perplexity-score pi
python rouge-l rouge-n rouge-s ruby search-rubric skill-used tool-call-f1 trace-error-spans trace-span-count
trace-span-duration webhook"""


class Assertion(NamedTuple):
    kind: str  # without "not-"
    negated: bool
    value: Json  # rendered
    threshold: Json

    def check(self, name: str, value: Json, /, **options: Json) -> dict[str, Json]:
        return {"not_" * self.negated + name: value, **options}


def _equals(given: Assertion) -> list[Json]:
    if isinstance(given.value, dict | list):
        schema = given.check("json_schema", {"const": given.value}, name="not_" * given.negated + "equals")
        return [schema] if given.negated else [schema, _NO_FENCE]
    if given.value is None:
        raise Gap("equals has no value")
    text = js_text(given.value)
    if given.negated or text != text.strip():
        return [given.check("regex", rf"\A{literal(text)}\Z", name="not_" * given.negated + "equals")]
    return [{"equals": text}, _NO_OUTER_SPACE]


def _contains(given: Assertion) -> list[Json]:
    several, exact_case = given.kind.endswith(("-all", "-any")), not given.kind.startswith("i")
    value = given.value
    if several and isinstance(value, str):
        value = [item.strip() for item in next(csv.reader([value], skipinitialspace=True, escapechar="\\"), [])]
    if isinstance(value, list) != several:
        raise Gap(f"{given.kind} should have {'a list' if several else 'one text'} as its value")
    value = [js_text(item) for item in value] if several else js_text(value)
    if given.negated and given.kind.endswith("-all"):  # our not_contains would forbid each one
        each = "".join(f"(?=.*{literal(needle)})" for needle in value)
        return [{"not_regex": rf"(?s{'' if exact_case else 'i'})\A{each}", "name": "not_contains_all"}]
    name = "contains_any" if given.kind.endswith("-any") else "contains"
    return [given.check(name, value, **({"case_sensitive": True} if exact_case else {}))]


def _starts_with(given: Assertion) -> list[Json]:
    if not (start := js_text(given.value)):
        raise Gap("starts-with has no value")
    return [given.check("regex", rf"\A{literal(start)}", name="not_" * given.negated + "starts_with")]


def _json(given: Assertion) -> list[Json]:
    schema = parse_yaml(given.value, "the schema")[0] if isinstance(given.value, str) else given.value
    if given.negated and (schema or given.kind == "contains-json"):
        raise Gap(f"not-{given.kind} has no check that means the same")
    if schema and isinstance(schema, dict) and '"$ref"' not in as_text(schema):
        # promptfoo's dialect; but unlike that dialect, it heeds the keywords beside a $ref.
        schema = {"$schema": "http://json-schema.org/draft-07/schema#"} | schema
    check = given.check("json_schema", schema) if schema else given.check("json", True)
    if given.kind == "contains-json":
        return [check | {"extract": _AN_OBJECT, "name": "contains_json"}]
    return [check] if given.negated else [check, _NO_FENCE]


def _similar(given: Assertion) -> list[Json]:
    return [given.check("similar", given.value, min=0.75 if given.threshold is None else given.threshold)]


def _words(given: Assertion) -> list[Json]:
    return [given.check("words", plain_value(given.value) if isinstance(given.value, str) else given.value)]


MAPPED: dict[str, Callable[[Assertion], list[Json]]] = {
    "equals": _equals,
    **{f"{case}contains{how}": _contains for case in ("", "i") for how in ("", "-all", "-any")},
    "starts-with": _starts_with,
    "regex": lambda given: [given.check("regex", from_javascript(js_text(given.value)))],
    "is-json": _json,
    "contains-json": _json,
    "word-count": _words,
    "latency": lambda given: [given.check("max_latency_ms", given.threshold)],
    "cost": lambda given: [given.check("max_cost", given.threshold)],
    "similar": _similar,
    "similar:cosine": _similar,
}


def checks_for(given: Assertion) -> list[Json]:
    """Entries for `assert`. Raises Gap."""
    try:
        checks = MAPPED[given.kind](given)
        for check in checks:
            word, value = next(iter(check.items()))
            named = check_name(word)
            if named and (read := KINDS[named[0]].read):
                read(value)
    except (ValueError, UsageError, csv.Error) as fault:
        raise Gap(f"the value of {given.kind}, {excerpt(given.value, 60)}, {fault}") from None
    return checks


def from_cell(cell: str) -> dict[str, Json]:
    """An `__expected` cell of a CSV file."""
    for prefix, kind in (("fn:", "javascript"), ("eval:", "javascript"), ("grade:", "llm-rubric")):
        if cell.startswith(prefix):
            return {"type": kind, "value": cell.removeprefix(prefix)}
    found = _CELL.fullmatch(cell)
    if not found or not (found[2] in MAPPED or ":" in found[2] or found[2] in _OTHERS.split()):
        return {"type": "equals", "value": cell}
    negation, kind, threshold, value = found.groups()
    usual = {"similar": 0.8, "latency": 0.75, "cost": 0.75}.get(kind)
    threshold = float(threshold) if threshold else usual
    return {"type": (negation or "") + kind, "value": value and value.strip(), "threshold": threshold}


def literal(text: str) -> str:
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


def from_javascript(expression: str) -> str:
    """A regular expression of JavaScript, without flags, in Python's spelling."""
    pieces, in_class = [], False
    for piece in _PIECE.findall(expression):
        letter = piece[1] if len(piece) == 2 and piece[0] == "\\" else ""
        if letter.lower() in _ASCII and not (in_class and letter.isupper()):
            members = _ASCII[letter.lower()]
            pieces.append(members if in_class else f"[{'^' * letter.isupper()}{members}]")
            continue
        if (letter.isalnum() and letter not in "sSbBnrtfv") or (not in_class and _differs(piece)):
            raise Gap(f"the regex {excerpt(expression, 60)} has {piece}, which JavaScript reads differently")
        pieces.append(_OUTSIDE.get(piece, piece) if not in_class else piece if letter else piece.replace("[", r"\["))
        if not letter:
            in_class = not piece.endswith("]") if in_class else piece.startswith("[")
    return "".join(pieces)


def _differs(piece: str) -> bool:
    """Inline flags and the like, possessive repeats, and empty classes."""
    if piece.startswith("(?"):
        return not (piece in ("(?:", "(?=", "(?!") or piece.startswith("(?<"))
    return piece in ("[]", "[^]") or (len(piece) > 1 and piece[0] != "\\" and piece.endswith("+"))
