"""A project's cases and their ids. The table only grows, so each process keeps a copy and reads what is new."""

import copy
import sys
import threading
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, insert, select

from opboard_server.cache import Cache
from opboard_server.database import lock
from opboard_server.schema import cases

CaseKey = tuple[str, str, str]  # op, dtype, case


class Catalog:
    """Every attribute only grows, so an id or a cell's number holds for good."""

    def __init__(self, project_id: int) -> None:
        self.project_id = project_id
        self.keys: list[CaseKey] = []  # by case id
        self.ids: dict[CaseKey, int] = {}
        self.cells: list[tuple[str, str]] = []  # each distinct op and dtype
        self.cell_of: NDArray[np.int32] = np.empty(0, np.int32)  # by case id, an index into `cells`
        self._cell_numbers: dict[tuple[str, str], int] = {}
        self._lock = threading.Lock()

    def refresh(self, connection: Connection) -> None:
        query = select(cases.c.op, cases.c.dtype, cases.c.name).where(cases.c.project_id == self.project_id)
        with self._lock:
            rows = connection.execute(query.where(cases.c.id >= len(self.keys)).order_by(cases.c.id))
            new = [(sys.intern(op), sys.intern(dtype), name) for op, dtype, name in rows]
            if not new:
                return
            numbers = self._cell_numbers
            cell_of = [numbers.setdefault(key[:2], len(numbers)) for key in new]
            # Readers take no lock: what an id leads to is in place before the id is.
            self.cells = list(numbers)
            self.cell_of = np.concatenate([self.cell_of, np.array(cell_of, np.int32)])
            self.keys.extend(new)
            self.ids.update(zip(new, range(len(self.ids), len(self.keys)), strict=True))

    def as_it_is(self) -> Self:
        with self._lock:
            return copy.copy(self)

    def cells_among(self, ops: Sequence[str], dtypes: Sequence[str]) -> NDArray[np.bool_]:
        """Which cells have one of these ops and dtypes. An empty list means all."""
        return np.array([(not ops or op in ops) and (not dtypes or dtype in dtypes) for op, dtype in self.cells], bool)


_catalogs = Cache[Catalog](300_000, lambda catalog: 100 + len(catalog.keys))


def _shared(connection: Connection, project_id: int) -> Catalog:
    found = _catalogs.get(connection, project_id, lambda: Catalog(project_id))
    found.refresh(connection)
    return found


def catalog(connection: Connection, project_id: int) -> Catalog:
    """At least the cases that this transaction can see. Its `cells` and `cell_of` stay as they are now."""
    return _shared(connection, project_id).as_it_is()


def case_ids(connection: Connection, project_id: int, keys: list[CaseKey]) -> list[int]:
    """The id of each case, new ones included.

    Do not call `catalog` later in the same transaction: it would keep ids that may yet be rolled back.
    """
    known = _shared(connection, project_id)
    try:
        return list(map(known.ids.__getitem__, keys))
    except KeyError:
        lock(connection, f"cases of {project_id}")
        known.refresh(connection)
    unknown = dict.fromkeys(key for key in keys if key not in known.ids)
    new = {key: id for id, key in enumerate(unknown, len(known.keys))}
    if new:
        rows = [{"id": id, "op": op, "dtype": dtype, "name": name} for (op, dtype, name), id in new.items()]
        connection.execute(insert(cases).values(project_id=project_id), rows)
    return [new[key] if key in new else known.ids[key] for key in keys]
