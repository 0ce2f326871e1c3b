"""A file to the documents in it: one for YAML and JSON, and one a row for JSONL and CSV."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

from casewatch.checks import KINDS
from casewatch.core import limits
from casewatch.core.errors import Problem, UsageError, suggest
from casewatch.core.files import decode
from casewatch.formats.documents import Document, parse_document
from casewatch.formats.json_text import json_or_text
from casewatch.formats.rows import HEADER_WITHIN, Table, column_key, read_csv, read_jsonl
from casewatch.formats.yaml_text import parse_yaml, plain_value
from casewatch.loading.expectations import check_name
from casewatch.loading.notation import list_in_cell
from casewatch.loading.tree import Tree

EXTENSIONS = ("yaml", "yml", "json", "jsonl", "csv")
_EXPECTATIONS = ("exact", "expected", "assert", "rubric")
_COLUMNS = ("input", "id", "tags", "source", "notes", *_EXPECTATIONS, "repeat", "grader_prompt")
_FORMULA_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", "#ERROR!")


class SheetRow(Document):
    __slots__ = ("texts",)

    def __init__(self, file: str, row: int) -> None:
        super().__init__({}, file, row=row)
        self.texts: list[str] = []  # the cells that may be a check's value, which are neither YAML nor JSON


def read_documents(name: str, tree: Tree) -> Iterator[Document]:
    """Raises UsageError where the file cannot be read any further."""
    extension = name.rpartition(".")[2].lower()
    if extension not in ("jsonl", "csv"):
        yield parse_document(decode(tree.read(name), name), name)
        return
    lines = io.StringIO(decode(tree.read(name, limits.ROWS_BYTES), name), newline="")
    found = False
    for document in _jsonl(lines, name) if extension == "jsonl" else _csv(lines, name):
        found = True
        yield document
    if not found:
        raise UsageError(Problem("has no rows; add cases, or remove the file", name, 1))


def _jsonl(lines: io.StringIO, name: str) -> Iterator[Document]:
    for line, row in read_jsonl(lines, name):
        document = Document(row, name, row=line)
        if isinstance(row, Problem):
            document.value, document.problems = None, [row]
        yield document


def _csv(lines: io.StringIO, name: str) -> Iterator[Document]:
    head = list(islice(lines, HEADER_WITHIN))
    lines.seek(0)
    table = read_csv(lines, name, _COLUMNS)
    if len(table.header) > limits.COLUMNS:
        raise UsageError(Problem(f"has more columns than the limit of {limits.COLUMNS:,}", name, table.line))
    keys = [column_key(column) for column in table.header]
    known = [*_COLUMNS, *KINDS]
    unknown = (
        Problem(f'unknown column "{column}" (to skip it, start its name with _){suggest(key, known)}', name, table.line)
        for column, key in zip(table.header, keys, strict=True)
        if key and key not in _COLUMNS and not check_name(key) and not key.startswith(("input.", "expected.", "_"))
    )
    if problems := [*unknown, *_rows_above(table, head, name)]:
        raise UsageError(*problems)
    for line, cells in table.rows:
        document = SheetRow(name, line)
        for column, key, cell in zip(table.header, keys, cells, strict=True):
            if (cell := cell.strip().replace("\r\n", "\n")) and key[:1] != "_":
                _put(document, column, key, cell)
        yield document


def _rows_above(table: Table, head: list[str], name: str) -> Iterator[Problem]:
    """A title is skipped. But sorting a sheet can also put cases above the header, and those must not be."""
    for number, line in enumerate(head[: table.line - 1], 1):
        cells = next(csv.reader([line[:100_000]], delimiter=table.delimiter))
        if sum(bool(cell.strip()) for cell in cells) > 1 and len(cells) >= len(table.header):
            message = f"this row is above the header (line {table.line}), so it would never run; move or remove it"
            yield Problem(message, name, number)


def _put(document: SheetRow, column: str, key: str, cell: str) -> None:
    row = document.value
    if not key:
        document.refuse((), f'"{cell[:40]}" is in a column with no name')
    elif cell in _FORMULA_ERRORS and not key.startswith("input"):
        fix = "fix the cell (a formula is anything that starts with =, + or -), or use the column assert"
        document.refuse((), f'"{column}" holds the spreadsheet error {cell}; {fix}')
    elif key.startswith(("input.", "expected.")):
        group = row.setdefault(key.partition(".")[0], {})
        if isinstance(group, dict):
            group[column.partition(".")[2]] = cell
        else:
            document.refuse((), f'fill in either "{column}" or "{key.partition(".")[0]}", not both')
    elif key == "assert":
        try:
            value, problems = parse_yaml(cell, document.file)
        except UsageError as error:
            value, problems = [], error.problems
        document.problems += [problem._replace(line=document.row) for problem in problems]
        row.setdefault("assert", []).extend(value if isinstance(value, list) else [value])
    elif named := check_name(key):
        value = cell if "text" in KINDS[named[0]].traits else json_or_text(cell)
        if "scalar" in KINDS[named[0]].traits and isinstance(value, str):
            value = plain_value(value)
        elif named[0] in ("one_of", "tool_sequence") and isinstance(value, str):
            value = list_in_cell(value) or value
        document.texts.append(cell)
        row.setdefault("assert", []).append({key: value})
    elif key in row:
        document.refuse((), f'fill in either "{column}" or its parts, not both')
    elif key == "rubric":
        row[key] = [criterion.removeprefix("- ") for criterion in cell.splitlines() if criterion.strip()]
    elif key == "tags":
        row[key] = [tag.strip(" \"'") for tag in cell.strip("[]").split(",")]
    else:
        row[key] = json_or_text(cell) if key in ("exact", "expected") else cell
        if key == "expected":
            document.texts.append(cell)
