"""A project's cases and their ids. The table only grows, so each process keeps a copy and reads what is new."""

import copy
import sys
import threading
from collections.abc import Sequence
from itertools import repeat
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from opboard.analysis.history import CaseKey
from opboard_server.cache import Cache
from opboard_server.database import insert_rows, lock
from opboard_server.schema import cases


class Catalog:
    """Every attribute only grows, so an id or a cell's number holds for good."""

    def __init__(self, project_id: int) -> None:
        self.project_id = project_id
        self.keys: list[CaseKey] = []  # by case id
        self.ids: dict[CaseKey, int] = {}
        self.cells: list[tuple[str, str]] = []  # each distinct op and dtype
        self.cell_of: NDArray[np.int32] = np.empty(0, np.int32)  # by case id, an index into `cells`
        self.op_of: NDArray[np.int32] = np.empty(0, np.int32)  # by case id, a number for its op
        self._op_numbers: dict[str, int] = {}
        self._cell_numbers: dict[tuple[str, str], int] = {}
        self._lock = threading.Lock()

    def refresh(self, connection: Connection) -> None:
        query = select(cases.c.op, cases.c.dtype, cases.c.name).where(cases.c.project_id == self.project_id)
        with self._lock:
            rows = connection.execute(query.where(cases.c.id >= len(self.keys)).order_by(cases.c.id))
            new = [(sys.intern(op), sys.intern(dtype), sys.intern(name)) for op, dtype, name in rows]
            if not new:
                return
            numbers = self._cell_numbers
            cell_of = [numbers.setdefault(key[:2], len(numbers)) for key in new]
            op_of = [self._op_numbers.setdefault(key[0], len(self._op_numbers)) for key in new]
            # Readers take no lock: what an id leads to is in place before the id is.
            self.cells = list(numbers)
            self.cell_of = np.concatenate([self.cell_of, np.array(cell_of, np.int32)])
            self.op_of = np.concatenate([self.op_of, np.array(op_of, np.int32)])
            self.keys.extend(new)
            self.ids.update(zip(new, range(len(self.ids), len(self.keys)), strict=True))

    def as_it_is(self) -> Self:
        with self._lock:
            return copy.copy(self)

    def cells_among(self, ops: Sequence[str], dtypes: Sequence[str]) -> NDArray[np.bool_]:
        """Which cells have one of these ops and dtypes. An empty list means all."""
        return np.array([(not ops or op in ops) and (not dtypes or dtype in dtypes) for op, dtype in self.cells], bool)

    def named(self, op: str | None, dtype: str | None, case: str | None) -> list[int]:
        """The ids of the cases with the names that are given."""
        cells = self.cells_among([op] if op else [], [dtype] if dtype else [])
        return [id for id in np.flatnonzero(cells[self.cell_of]).tolist() if case in (None, self.keys[id][2])]


_catalogs = Cache[Catalog](300_000, lambda catalog: 100 + len(catalog.keys))


def _shared(connection: Connection, project_id: int) -> Catalog:
    found = _catalogs.get(connection, project_id, lambda: Catalog(project_id))
    found.refresh(connection)
    return found


def catalog(connection: Connection, project_id: int) -> Catalog:
    """At least the cases that this transaction can see. Its `cells` and arrays stay as they are now."""
    return _shared(connection, project_id).as_it_is()


class Numbering:
    """Gives cases their ids, new ones included, for the length of one write transaction.

    Do not call `catalog` later in that transaction: it would keep ids that may yet be rolled back.
    """

    def __init__(self, connection: Connection, project_id: int) -> None:
        self._connection = connection
        self._known = _shared(connection, project_id)
        self._new: dict[CaseKey, int] = {}

    def ids(self, keys: list[CaseKey]) -> NDArray[np.intp]:
        known, new = self._known, self._new
        ids = np.fromiter(map(known.ids.get, keys, repeat(-1)), np.intp, len(keys))
        if (ids >= 0).all():
            return ids
        if not new:
            lock(self._connection, f"cases of {known.project_id}")
            known.refresh(self._connection)
        unknown = dict.fromkeys(key for key in keys if key not in known.ids and key not in new)
        added = {key: id for id, key in enumerate(unknown, len(known.keys) + len(new))}
        rows = [(known.project_id, id, *key) for key, id in added.items()]
        insert_rows(self._connection, cases, ("project_id", "id", "op", "dtype", "name"), rows)
        new |= added
        return np.array([new[key] if key in new else known.ids[key] for key in keys], np.intp)
