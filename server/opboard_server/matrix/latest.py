"""The latest word on each case, for each backend and hardware of a branch.

Runs are laid over each other in series order, never by arrival:

- A result stands until a later run has one for that case. Open and abandoned runs count too, since their failures
  are real.
- A complete run also speaks for the cases of its suite and selection that it lacks: each is `missing`, and is gone
  after the next such run.

Nothing here is stored, so a late, repeated or deleted run cannot leave it out of date.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from opboard.answers import Standing
from opboard.models import STATUSES, Selection
from opboard.selection import selects
from opboard_server.cache import Cache
from opboard_server.projects.catalog import Catalog, catalog
from opboard_server.results.store import read_snapshot
from opboard_server.runs.store import RUNS, Run, complete_runs, fetch_runs, matching
from opboard_server.schema import runs

STANDINGS: tuple[Standing, ...] = (*STATUSES, "missing")
WORST_FIRST: tuple[Standing, ...] = (
    *("crash", "timeout", "error", "fail"),
    *("missing", "fallback", "unsupported", "skip", "pass"),
)
PASS, MISSING = STANDINGS.index("pass"), STANDINGS.index("missing")
_UNKNOWN = -1


@dataclass(frozen=True)
class Cases:
    """Parallel arrays, by ascending case id. An absent number is NaN."""

    ids: NDArray[np.int32]
    standing: NDArray[np.int8]  # an index into STANDINGS
    source: NDArray[np.int32]  # an index into the column's runs
    ulp: NDArray[np.float32]
    budget: NDArray[np.float32]
    time: NDArray[np.float32]
    inputs: NDArray[np.uint32]  # a hash of the input digest; 0 without one
    cell: NDArray[np.int32]  # an index into the catalog's cells

    @cached_property
    def cells(self) -> "Cells":
        numbers, member = np.unique(self.cell, return_inverse=True)
        tally = np.bincount(member * len(STANDINGS) + self.standing, minlength=len(numbers) * len(STANDINGS))
        counts = tally.reshape(-1, len(STANDINGS)).astype(np.int32)
        order = np.array([STANDINGS.index(standing) for standing in WORST_FIRST])
        worst = order[(counts[:, order] > 0).argmax(axis=1)]

        def largest(values: NDArray[np.float32]) -> NDArray[np.float32]:
            found = np.full(len(numbers), -1, np.float32)
            np.maximum.at(found, member, np.where(np.isnan(values), np.float32(-1), values))
            return np.where(found < 0, np.float32("nan"), found)

        source = np.zeros(len(numbers), np.int32)
        np.maximum.at(source, member, self.source * (self.standing == worst[member]))
        return Cells(numbers, counts, worst, source, largest(self.ulp), largest(self.budget))


@dataclass(frozen=True)
class Cells:
    """Cases summed up by op and dtype: parallel arrays."""

    numbers: NDArray[np.int32]  # indexes into the catalog's cells
    counts: NDArray[np.int32]  # a column for each of STANDINGS
    worst: NDArray[np.intp]  # an index into STANDINGS: `pass` only if every case passed
    source: NDArray[np.int32]  # the latest run with a case in that standing
    ulp: NDArray[np.float32]  # the largest
    budget: NDArray[np.float32]


@dataclass(frozen=True)
class Column:
    backend: str
    hardware: str
    runs: list[Run]  # in series order
    cases: Cases

    @property
    def counts(self) -> dict[Standing, int]:
        return dict(zip(STANDINGS, self.cases.cells.counts.sum(axis=0).tolist(), strict=True))

    @property
    def sources(self) -> list[Run]:
        """The runs that have the latest word on some case, and the latest run in any event."""
        used = np.bincount(self.cases.source, minlength=len(self.runs))
        return [run for run, count in zip(self.runs, used, strict=True) if count or run is self.runs[-1]]


_folded = Cache[Cases](1_000_000, lambda cases: 1000 + len(cases.ids))


def columns(connection: Connection, project_id: int, branch: str) -> list[Column]:
    complete = complete_runs(connection, 2, project_id=project_id, branch=branch)
    unfinished = RUNS.where(runs.c.state.in_(("open", "abandoned")), *matching(project_id=project_id, branch=branch))
    by_place = defaultdict(list)
    for run in _current([*complete, *fetch_runs(connection, unfinished)]):
        by_place[run.backend, run.hardware].append(run)
    return [Column(*place, found, _cases(connection, found)) for place, found in sorted(by_place.items())]


def _current(candidates: list[Run]) -> list[Run]:
    """Those that have a say, in series order: all from the last but one complete run of their stream or suite."""
    complete: dict[object, int] = defaultdict(int)
    current = []
    for run in sorted(candidates, key=lambda run: run.order, reverse=True):
        suite = (run.backend, run.hardware, run.suite)
        if complete[suite] < 2 and complete[run.stream_id] < 2:
            current.append(run)
            complete[run.stream_id if run.selection else suite] += run.is_complete
    return current[::-1]


def _cases(connection: Connection, found: list[Run]) -> Cases:
    place = found[0].project_id, found[0].branch, found[0].backend, found[0].hardware
    version = [(run.key, run.batches, run.is_complete) for run in found]
    return _folded.get(connection, place, lambda: _fold(connection, found), tuple(version))


def _fold(connection: Connection, found: list[Run]) -> Cases:
    cases = catalog(connection, found[0].project_id)
    size = len(cases.keys)
    standing = np.full(size, _UNKNOWN, np.int8)
    source = np.zeros(size, np.int32)
    inputs = np.zeros(size, np.uint32)
    numbers = np.full((3, size), np.nan, np.float32)
    suites = {suite: number for number, suite in enumerate({run.suite for run in found})}
    suite_of_run = np.array([suites[run.suite] for run in found])

    for position, run in enumerate(found):
        snapshot = read_snapshot(connection, run)
        if run.is_complete:
            lacking = (standing != _UNKNOWN) & (suite_of_run[source] == suites[run.suite])
            lacking[snapshot.ids] = False
            gone = _selected(cases, np.flatnonzero(lacking), run.selection)
            standing[gone] = np.where(standing[gone] == MISSING, _UNKNOWN, MISSING)
            source[gone], numbers[:, gone] = position, np.nan
        standing[snapshot.ids], source[snapshot.ids], inputs[snapshot.ids] = snapshot.status, position, snapshot.inputs
        numbers[:, snapshot.ids] = snapshot.max_ulp_error, snapshot.budget_used, snapshot.time_ns

    ids = np.flatnonzero(standing != _UNKNOWN).astype(np.int32)
    ulp, budget, time = numbers[:, ids]
    return Cases(ids, standing[ids], source[ids], ulp, budget, time, inputs[ids], cases.cell_of[ids])


def _selected(cases: Catalog, ids: NDArray[np.intp], selection: Selection | None) -> NDArray[np.intp]:
    if not selection:
        return ids
    of_cells: Selection = {"op": selection.get("op", []), "dtype": selection.get("dtype", [])}
    ids = ids[np.array([selects(of_cells, op, dtype, "") for op, dtype in cases.cells], bool)[cases.cell_of[ids]]]
    names = set(selection.get("case", ()))
    return np.array([id for id in ids.tolist() if cases.keys[id][2] in names], np.intp) if names else ids
