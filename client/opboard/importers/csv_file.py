"""CSV with our field names: a row is a result, with its run's fields beside it or not."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import orjson
from pydantic import ValidationError

from opboard.errors import BadInput
from opboard.importers.outcomes import STATUS_WORDS, Report
from opboard.importers.sources import NotAReport
from opboard.models import MEASURES, RESULT, Result, RunInfo, dumps, explain, wire
from opboard.results_file import RunHeader, open_text
from opboard.wording import as_cell, from_cell

RESULT_COLUMNS = tuple(Result.__annotations__)
RUN_COLUMNS = ("run_id", *RunInfo.__annotations__, "shard", "expected", "unfinished")
RunCells = tuple[tuple[str, str], ...]

_REQUIRED = ("op", "dtype", "case", "status")
_NUMBERS = {*MEASURES, "compile_ns"}
_STRUCTURED = {"evidence", "environment", "selection"}
_TITLE_LINES = 30
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")


def write_csv(items: Iterable[RunHeader | Result], file: TextIO) -> None:
    """A run without results gets a row of its own fields alone."""
    writer = csv.writer(file)
    writer.writerow([*RESULT_COLUMNS, *RUN_COLUMNS])
    run: list[str] = []
    bare = False
    for item in chain(items, [None]):
        if isinstance(item, dict):
            writer.writerow([*(_cell(item.get(column)) for column in RESULT_COLUMNS), *run])
        elif bare:
            writer.writerow([*[""] * len(RESULT_COLUMNS), *run])
        bare = isinstance(item, RunHeader)
        if isinstance(item, RunHeader):
            fields = {"run_id": item.id, **item.fields()}
            run = [_cell(fields.get(column)) for column in RUN_COLUMNS]


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return as_cell(value)
    if value is None:
        return ""
    return str(wire(value)) if isinstance(value, float) else dumps(value).decode().strip('"')


def read_csv(path: Path, report: Report) -> Iterator[tuple[RunCells, Result | None]]:
    """Each row's cells that describe its run (see `run_fields`), and its result."""
    report.tool = "csv"
    csv.field_size_limit(2**24)
    with open_text(path) as file:
        above, delimiter, columns = _find_header(file)
        if unknown := [name for name in columns if name and name not in (*RESULT_COLUMNS, *RUN_COLUMNS)]:
            report.notes.append(f"columns left out, as no field has their name: {', '.join(unknown)}")
        of_run = [(name, index) for index, name in enumerate(columns) if name in RUN_COLUMNS]
        of_result = [(name, index) for index, name in enumerate(columns) if name in RESULT_COLUMNS]
        width = max(index for index, name in enumerate(columns) if name) + 1
        rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for row in rows:
                if not any(map(str.strip, row)):
                    continue
                if len(row) < width or any(row[len(columns) :]):
                    raise BadInput(f"{len(row)} cells under a header of {width}: the row is cut short or misquoted")
                run = tuple([(name, row[index]) for name, index in of_run if row[index].strip()])
                cells = {name: row[index] for name, index in of_result if row[index].strip()}
                yield run, _result(cells, delimiter) if cells or "run_id" not in dict(run) else None
        except (BadInput, csv.Error) as error:
            raise BadInput(f"line {above + rows.line_num}: {error}") from None


def _find_header(file: TextIO) -> tuple[int, str, list[str]]:
    nearest: list[str] = []
    for number, line in enumerate(islice(iter(lambda: file.readline(2**16), ""), _TITLE_LINES), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line.replace("\0", "")], delimiter=delimiter, skipinitialspace=True), [])
            columns = ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]
            found = [name for name in _REQUIRED if name in columns]
            if len(found) == len(_REQUIRED):
                if twice := [name for name in (*RESULT_COLUMNS, *RUN_COLUMNS) if columns.count(name) > 1]:
                    raise BadInput(f"line {number}: the column {twice[0]} is there twice")
                return number, delimiter, columns
            nearest = max(nearest, found, key=len)
    if len(nearest) > 1:
        raise BadInput(f"its header lacks the column {' and '.join(n for n in _REQUIRED if n not in nearest)}")
    raise NotAReport("not a report: neither XML, nor JSON, nor CSV with the columns op, dtype, case and status")


def _result(cells: dict[str, str], delimiter: str) -> Result:
    fields: dict[str, Any] = {}
    for name, cell in cells.items():
        if name in _NUMBERS:
            fields[name] = _number(name, cell, delimiter)
        elif name == "times_ns":
            is_list = cell.lstrip().startswith("[")
            times = _json(name, cell) if is_list else [_number(name, n, delimiter) for n in re.findall(r"[^;|]+", cell)]
            fields[name] = times
        elif name in _STRUCTURED:
            fields[name] = _json(name, cell)
        elif name == "status":
            word = cell.strip().lower()
            fields[name] = STATUS_WORDS.get(word, word)
        else:
            fields[name] = from_cell(cell)
    try:
        return RESULT.validate_python(fields)
    except ValidationError as error:
        raise BadInput(explain(error)) from None


def run_fields(cells: RunCells) -> dict[str, Any]:
    """The fields of a results file's header."""
    fields = {name: _json(name, cell) if name in _STRUCTURED else from_cell(cell) for name, cell in cells}
    fields["id"] = fields.pop("run_id", None)
    return fields


def _json(name: str, cell: str) -> Any:
    try:
        return orjson.loads(cell)
    except orjson.JSONDecodeError:
        raise BadInput(f"{name}: {cell[:40]!r} is not JSON") from None


def _number(name: str, cell: str, delimiter: str) -> float:
    text = cell.strip()
    if "," in text and (delimiter == "," or _GROUPED.fullmatch(text)):
        raise BadInput(f"{name}: the comma in {text[:40]!r} is ambiguous: write a decimal point, and no separator")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise BadInput(f"{name}: {text[:40]!r} is not a number") from None
