"""A page's tables as files."""

import csv
import io
import pickle
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO, Any

from opboard.models import dumps
from opboard.wording import as_cell

Rows = Iterable[Mapping[str, Any]]


def as_json(rows: Rows, file: IO[bytes]) -> None:
    file.write(b'{"items":[')
    for number, batch in enumerate(_batches(rows)):
        file.write(b"," * bool(number) + dumps(batch)[1:-1])
    file.write(b'],"next":null}')


def as_csv(rows: Rows, file: IO[bytes]) -> None:
    """Only the last row settles which columns there are, so the rows wait on disk."""
    names: dict[str, None] = {}
    sizes = []
    with TemporaryFile() as waiting:
        for batch in _batches(rows):
            names |= dict.fromkeys(chain.from_iterable(batch))
            pickle.dump([_cells([row.get(name) for row in batch]) for name in names], waiting)
            sizes.append(len(batch))
        waiting.seek(0)
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")  # without the mark, Excel guesses another encoding
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(names)
        for size in sizes:
            columns = pickle.load(waiting)
            writer.writerows(zip(*columns, *[[None] * size] * (len(names) - len(columns)), strict=True))
        text.detach()


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    """All of the file, which is then closed."""
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(2**20), b"")


def _batches(rows: Rows) -> Iterator[list[Mapping[str, Any]]]:
    rest = iter(rows)
    return iter(lambda: list(islice(rest, 1000)), [])


def _cells(column: list[Any]) -> list[Any]:
    """Most columns hold numbers, which stay as they are, or a few distinct texts."""
    kinds = set(map(type, column)) - {type(None)}
    if kinds <= {int, float}:
        return column
    return list(map(cache(_cell) if kinds == {str} else _cell, column))


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, dict | list):
        return dumps(value).decode()
    return as_cell(value) if isinstance(value, str) else value
