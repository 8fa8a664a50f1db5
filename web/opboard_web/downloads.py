"""A page's tables as files."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from opboard.models import dumps

Rows = Iterable[Mapping[str, Any]]


def as_json(rows: Rows) -> bytes:
    return b'{"items":[%b],"next":null}' % b",".join(map(dumps, rows))


def as_csv(rows: Rows) -> bytes:
    rows = list(rows)
    names = list({name: None for row in rows for name in row})
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(names)
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    return file.getvalue().encode("utf-8-sig")  # without the mark, Excel guesses another encoding


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, dict | list):
        return dumps(value).decode()
    # A spreadsheet would run text that starts like a formula.
    return f"'{value}" if isinstance(value, str) and re.match(r"'*(\s*[=+\-@]|[\t\r])", value) else value
