"""The columns that a source asks for, a row at a time; and JSON and JSONL files as such a table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from casewatch.contracts.cells import Cell
from casewatch.contracts.model import Source
from casewatch.core.errors import Problem, UsageError
from casewatch.core.values import Json, as_text, dotted, leaves
from casewatch.formats.rows import jsonl_objects

Row: TypeAlias = Sequence[Cell]  # a cell for each wanted column, and then the row's line (None in a JSON file)

_ROW_KEYS = ("results", "data", "items", "rows", "examples")
_ABSENT = object()


class Table:
    """What is known of the file besides `rows` is complete once they have been read."""

    def __init__(self, source: Source, file: str) -> None:
        self.source, self.file = source, file
        wanted = [column.column for column in source.columns]
        wanted += [column.filter.column for column in source.columns if column.filter]
        wanted += [name for name in (source.eval_name, source.run_id, source.timestamp) if isinstance(name, str)]
        self.wanted = list(dict.fromkeys(wanted + list(source.metadata.values())))
        self.rows: Iterator[Row] = iter(())
        self.typed: Callable[[str, Sequence[Json]], Sequence[Cell]] = lambda column, cells: cells
        self.found: set[str] = set()  # the wanted columns that the file has
        self.columns: list[str] = []  # those of its header, or of its first row
        self.overlong = 0
        self.doubt: str | None = None
        self.why_empty = "the file has no rows"


def jsonl_table(lines: Iterable[str], source: Source, file: str) -> Table:
    table = Table(source, file)
    table.rows = _object_cells(jsonl_objects(lines, file), table)
    return table


def json_table(value: Json, source: Source, file: str) -> Table:
    table, path = Table(source, file), source.json.results_path
    for step in path.split(".") if path else ():
        children = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
        value = children.get(step) if isinstance(children, dict) else None
    if isinstance(value, dict):
        value = next((value[key] for key in _ROW_KEYS if isinstance(value.get(key), list)), [value] if value else [])
    if path:
        table.why_empty = f'the file has no rows at the results_path "{path}"'
    if isinstance(value, list):
        for number, row in enumerate(value, 1):
            if not isinstance(row, dict):
                raise UsageError(Problem(f"each row must be a JSON object, and row {number} is not", file))
        table.rows = _object_cells(((None, row) for row in value), table)
    return table


def _object_cells(objects: Iterable[tuple[int | None, dict[str, Json]]], table: Table) -> Iterator[Row]:
    for line, row in objects:
        if not table.columns:
            table.columns = [dotted(path).partition("[")[0] for path, _ in leaves(row) if path]
        cells = []
        for name in table.wanted:
            if (cell := _lookup(row, name)) is not _ABSENT:
                table.found.add(name)
            cells.append(None if cell is _ABSENT else as_text(cell) if isinstance(cell, list) else cell)
        yield [*cells, line]


def _lookup(row: dict[str, Json], column: str) -> Json:
    """A dotted name reaches into nested objects, whose keys may hold dots themselves."""
    if not isinstance(value := row.get(column, _ABSENT), dict) and value is not _ABSENT:
        return value
    for key, child in row.items() if "." in column else ():
        inside = isinstance(child, dict) and column.startswith(f"{key}.")
        if inside and (value := _lookup(child, column[len(key) + 1 :])) is not _ABSENT:
            return value
    return _ABSENT
