"""What a cell of a results file stands for, and the thirteen aggregates over a column of them."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from casewatch.contracts.model import Aggregate
from casewatch.core.rules import Metric
from casewatch.core.statistics import mean, percentile

Cell: TypeAlias = Metric | None

RATES = ("pass_rate", "fail_rate")
_first, _last = itemgetter(0), itemgetter(-1)
_OF_NUMBERS: dict[str, Any] = {"avg": mean, "sum": math.fsum, "min": min, "max": max, "first": _first, "last": _last}
_PASSING = frozenset(("success", "pass", "passed", "true", "1", "yes", "ok"))
_WORDS = {"": None, "null": None, "true": True, "false": False}
_PLAIN = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?\b)")
_SEPARATED = re.compile(r"[-+]?[0-9]+(?:(?:[.,]|['’ \xa0\u202f](?=[0-9]{3}))[0-9]+)+(?:[eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"([-+]?[1-9][0-9]{0,2}([.,'’ \xa0\u202f])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?")
_EITHER_WAY = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")

_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {ord("−"): ord("-")}  # from full-width forms


class AmbiguousNumber(ValueError):
    """Its message is the cell."""


def csv_value(text: str) -> Cell:
    text = text.strip()
    if _PLAIN.fullmatch(text):
        return float(text)
    if _SEPARATED.fullmatch(text) and (number := _parse_separated(text)) is not None:
        return number
    return _WORDS.get(text.lower(), text)


def number_in(text: str) -> float | None:
    """The number that a text starts with: `120ms` is 120, and `85%` is 85."""
    start = _narrow(text)
    plain, separated = _PLAIN.match(start), _SEPARATED.match(start)
    if not plain:
        return None
    if not separated or separated.end() <= plain.end():
        return float(plain[0])
    if (number := _parse_separated(separated[0])) is None:
        raise AmbiguousNumber(text)
    return number


def _narrow(text: str) -> str:
    return (text if text.isascii() else text.translate(_ASCII)).strip()


def is_wordy(text: str) -> bool:
    """Whether a CSV cell has a value, and no number can be read from it."""
    return isinstance(value := csv_value(text), str) and not _PLAIN.match(_narrow(value))


def _parse_separated(text: str) -> float | None:
    """A number with a decimal comma or with groups of digits, where it can be read in only one way."""
    if _EITHER_WAY.fullmatch(text):
        return None
    if grouped := _GROUPED.fullmatch(text):
        return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
    return float(text) if _PLAIN.fullmatch(text := text.replace(",", ".")) else None


def passes(value: Metric) -> bool:
    return _narrow(value).lower() in _PASSING if isinstance(value, str) else value > 0


class ColumnValues:
    """One column under one filter, gathered in batches. Only its numbers are kept, at eight bytes each."""

    def __init__(self, aggregates: Sequence[Aggregate]) -> None:
        self.wants_rate = any(aggregate in RATES for aggregate in aggregates)
        self.wants_numbers = any(map(is_numeric, aggregates))
        self.rows = self.present = self.filled = self.passing = 0
        self.numbers = array("d")

    def add(self, cells: Sequence[Cell]) -> None:
        present = [cell for cell in cells if cell is not None]
        self.rows += len(cells)
        self.present += len(present)
        if self.wants_numbers:
            numbers = [number_in(cell) if type(cell) is str else cell for cell in present]
            self.numbers.extend([number for number in numbers if number is not None])  # type: ignore[misc]
        if self.wants_rate:
            counts = Counter(present)
            self.filled += len(present) - counts[""]
            self.passing += sum(count for value, count in counts.items() if passes(value))

    def used(self, aggregate: Aggregate) -> int:
        """How many rows have a value for this aggregate."""
        return len(self.numbers) if is_numeric(aggregate) else self.filled if aggregate in RATES else self.present

    def value(self, aggregate: Aggregate) -> float:
        """Only where some row is `used`. Raises OverflowError for a result that is not finite."""
        numbers = self.numbers
        if is_numeric(aggregate) and not math.isfinite(sum(numbers)):
            raise OverflowError
        match aggregate:
            case "count":
                return self.present
            case "pass_rate":
                return self.passing / self.filled
            case "fail_rate":
                return (self.filled - self.passing) / self.filled
        if aggregate in _OF_NUMBERS:
            return float(_OF_NUMBERS[aggregate](numbers))
        return percentile(sorted(numbers), int(aggregate[1:]))


def is_numeric(aggregate: Aggregate) -> bool:
    return aggregate != "count" and aggregate not in RATES
