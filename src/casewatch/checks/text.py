"""Checks on the words of an output."""

from collections.abc import Container
from contextlib import suppress
from functools import cache
from typing import Any

from casewatch.checks.registry import Answer, Score, Unreadable, check
from casewatch.core import limits
from casewatch.core.redaction import excerpt, redact
from casewatch.core.values import Json, as_text, dotted, is_number, leaves, normal, same
from casewatch.systems import CallError

# Models write curly quotes and no-break spaces where people type plain ones.
_AS_TYPED = str.maketrans("‘’“”\u00a0\u202f\u2011", "''\"\"  -")


def anything(value: Json) -> Json:
    return value


def one_text(value: Json) -> str:
    if isinstance(value, dict | list):
        raise ValueError(f'should be text, but is {excerpt(value)}; put quotes around text with ": " or brackets')
    if value is None or not as_text(value).strip():
        raise ValueError("is empty, so it would check nothing")
    return as_text(value)


def choices(value: Json) -> list[Json]:
    if value == [] or not isinstance(value, list):
        raise ValueError("should be a list of one or more values")
    return value


def texts(value: Json) -> list[str]:
    return [one_text(item) for item in (choices(value) if isinstance(value, list) else [value])]


def bounds(value: Json) -> dict[str, float]:
    if type(value) is int:
        value = {"min": value, "max": value}
    keys = value.keys() if isinstance(value, dict) else set()
    if not (keys and keys <= {"min", "max"} and all(map(is_number, value.values()))):
        raise ValueError("should be like {min: 5, max: 50}")
    if value.get("min", 0) > value.get("max", float("inf")):
        raise ValueError("has a min above its max")
    if min(value.values()) < 0 or value == {"min": 0}:
        raise ValueError("needs a min above 0 or a max, and neither may be negative")
    return dict(value)


def pattern(value: Json) -> str:
    text = one_text(value)
    if "\b" in text:
        raise ValueError(r'holds a backspace, which is what "\b" means in double quotes; use single quotes')
    _compiled(text)
    return text


@cache
def _compiled(text: str) -> Any:
    import regex  # unlike `re`, it can be given a time limit

    try:
        return regex.compile(text)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None


def _matches(expression: str, text: str, only_first: bool) -> list[Any]:
    try:
        found = _compiled(expression).finditer(text, timeout=limits.REGEX_SECONDS)
        return [match for match in [next(found, None)] if match] if only_first else list(found)
    except (TimeoutError, MemoryError):
        raise CallError(f"the regex {excerpt(expression)} ran past the limit of {limits.REGEX_SECONDS:g} s") from None


def last_match(expression: str, text: str) -> str | None:
    found = [match for match in _matches(expression, text, only_first=False) if match[0]]  # ".*" ends on an empty one
    return found[-1][1 if found[-1].re.groups else 0] if found else None


def _fold(text: str, case_sensitive: bool) -> str:
    """As `normal`, but outer spaces stay: " no " is not in "know"."""
    text = normal(f".{text}.")[1:-1]
    return text if case_sensitive else text.casefold().translate(_AS_TYPED)


def _haystack(answer: Answer, case_sensitive: bool) -> str:
    """The text and, where it is JSON with escapes, the strings in it: "caf\\u00e9" says café."""
    parts = [answer.text]
    if "\\" in parts[0]:
        with suppress(Unreadable):
            parts += (leaf for _, leaf in leaves(answer.data) if isinstance(leaf, str))
    return _fold("\0".join(parts), case_sensitive)


def _quoted(items: list[str]) -> str:
    return ", ".join(excerpt(item, 60) for item in items)


def _is(answer: Answer, expected: Json) -> bool:
    # Inside JSON, the text "false" is not false. Digits may be either, as postcodes and order numbers are.
    typed = answer.chosen and (not isinstance(answer.value, str) or expected is None or isinstance(expected, bool))
    if typed or isinstance(expected, dict | list):
        return same(expected, answer.data)
    return normal(as_text(expected)) == normal(answer.text)


@check(anything, "text")
def equals(answer: Answer, expected: Json) -> Score:
    if _is(answer, expected):
        return Score(1, f"is {excerpt(expected, 60)}")
    if isinstance(expected, dict) and isinstance(data := answer.data, dict):
        surplus = dict(leaves(data)).keys() - dict(leaves(expected)).keys()
        faults = wrong_fields(expected, data) + sorted(f"{dotted(path)} is surplus" for path in surplus if path)
        return Score(0, "; ".join(faults[:8]) or f"is {excerpt(data)}")
    return Score(0, f"is {excerpt(answer.value)}, not {excerpt(expected)}")


def _keys(value: Json) -> Container[str | int]:
    return value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()


def wrong_fields(expected: Json, actual: Json) -> list[str]:
    faults = []
    for path, wanted in leaves(expected):
        found: Json = actual
        for key in path:
            if key not in _keys(found):
                faults.append(f"{dotted(path)} is missing")
                break
            found = found[key]
        else:
            if not same(wanted, found):
                faults.append(f"{dotted(path)} is {excerpt(found, 60)}, not {excerpt(wanted, 60)}")
    return faults


@check(choices)
def one_of(answer: Answer, allowed: list[Json]) -> Score:
    # Text first: an output that is one of them need not also be JSON.
    found = any(_is(answer, value) for value in sorted(allowed, key=lambda value: isinstance(value, dict | list)))
    return Score(found, f"is {excerpt(answer.value)}, which is {'' if found else 'not '}one of {excerpt(allowed)}")


@check(texts, negation="contains_any")
def contains(answer: Answer, needles: list[str], *, case_sensitive: bool = False) -> Score:
    text = _haystack(answer, case_sensitive)
    missing = [needle for needle in needles if _fold(needle, case_sensitive) not in text]
    return Score(1 - len(missing) / len(needles), f"lacks {_quoted(missing)}" if missing else "contains all of it")


@check(texts)
def contains_any(answer: Answer, needles: list[str], *, case_sensitive: bool = False) -> Score:
    text = _haystack(answer, case_sensitive)
    found = [needle for needle in needles if _fold(needle, case_sensitive) in text]
    return Score(bool(found), f"contains {_quoted(found)}" if found else f"lacks {_quoted(needles)}")


@check(one_text, "text")
def starts_with(answer: Answer, start: str, *, case_sensitive: bool = False) -> Score:
    text = answer.text.strip()
    found = _fold(text, case_sensitive).startswith(_fold(start.lstrip(), case_sensitive))
    return Score(found, f"starts with {excerpt(start)}" if found else f"starts as {excerpt(text, len(start) + 20)}")


@check(one_text, "text")
def ends_with(answer: Answer, end: str, *, case_sensitive: bool = False) -> Score:
    text = answer.text.strip()
    found = _fold(text, case_sensitive).endswith(_fold(end.rstrip(), case_sensitive))
    tail = redact(text)[-len(end) - 20 :]
    return Score(found, f"ends with {excerpt(end)}" if found else f"ends as {excerpt(tail, len(tail))}")


@check(pattern, "text")
def regex(answer: Answer, expression: str) -> Score:
    found = bool(_matches(expression, answer.text, only_first=True))
    return Score(found, f"{'matches' if found else 'does not match'} /{expression}/")


def _within(answer: Answer, count: int, unit: str, limit: dict[str, float]) -> Score:
    if answer.is_blank and 0 not in limit.values():  # "at most 50 words" does not mean that none will do
        raise Unreadable("is blank")
    if count < limit.get("min", 0):
        return Score(0, f"has {count} {unit}, under {limit['min']}")
    if count > limit.get("max", count):
        return Score(0, f"has {count} {unit}, over {limit['max']}")
    return Score(1, f"has {count} {unit}")


@check(bounds, "scalar")
def words(answer: Answer, limit: dict[str, float]) -> Score:
    return _within(answer, len(answer.text.split()), "words", limit)


@check(bounds, "scalar")
def length(answer: Answer, limit: dict[str, float]) -> Score:
    if isinstance(answer.value, list | dict):
        return _within(answer, len(answer.value), "items", limit)
    return _within(answer, len(normal(answer.text)), "characters", limit)
