"""Reading results."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, cast

import numpy as np
import zstandard
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from opboard.analysis.columns import Columns
from opboard.analysis.snapshot import Snapshot
from opboard.models import STATUSES, Result, Status
from opboard_server.projects.catalog import Catalog, catalog
from opboard_server.results.chunks import BLOCK, Chunk, unpack
from opboard_server.runs.store import Run
from opboard_server.schema import chunks, snapshots

Fields = dict[str, Any]  # a result without its case's names


def read_snapshot(connection: Connection, run: Run) -> Snapshot:
    return read_snapshots(connection, [run])[0]


def read_snapshots(connection: Connection, runs: Sequence[Run]) -> list[Snapshot]:
    """Those of runs in any state."""
    query = select(snapshots.c.run_key, snapshots.c.data).where(snapshots.c.run_key.in_([run.key for run in runs]))
    rows = connection.execute(query.order_by(snapshots.c.run_key, snapshots.c.batch).execution_options(binary=True))
    decompress = zstandard.ZstdDecompressor().decompress
    found = {
        run_key: Snapshot.from_bytes(*(decompress(data) for _, data in pieces))
        for run_key, pieces in groupby(rows, itemgetter(0))
    }
    return [found.get(run.key) or Snapshot.from_bytes() for run in runs]


def read_columns(
    connection: Connection, run_keys: Collection[int], ids: Iterable[int], *, numbers_only: bool = False
) -> Iterator[tuple[int, NDArray[np.intp], NDArray[np.intp], Columns]]:
    """For each chunk that has some of these cases in these runs: its run's key, their ids and places, and the chunk."""
    chosen = np.fromiter(ids, np.intp)
    wanted = np.zeros(chosen.max(initial=0) + BLOCK, bool)
    wanted[chosen] = True
    frames = [chunks.c[name] for name in Chunk._fields[: 1 if numbers_only else None]]
    blocks = np.unique(chosen // BLOCK).tolist()
    query = select(chunks.c.run_key, *frames).where(chunks.c.run_key.in_(run_keys), chunks.c.block.in_(blocks))
    decompressor = zstandard.ZstdDecompressor()
    for run_key, *data in connection.execute(query.execution_options(binary=True)):
        held, results = unpack(Chunk(*data), decompressor)
        if len(places := np.flatnonzero(wanted[held])):
            yield run_key, held[places], places, results


def read_fields(connection: Connection, run_keys: Collection[int], ids: Iterable[int]) -> dict[int, dict[int, Fields]]:
    """These cases' results in these runs, by run key and case id."""
    found: dict[int, dict[int, Fields]] = defaultdict(dict)
    for run_key, held, places, results in read_columns(connection, run_keys, ids):
        found[run_key].update(zip(held.tolist(), results.rows(places), strict=True))
    return found


def named(cases: Catalog, id: int, fields: Fields) -> Result:
    op, dtype, case = cases.keys[id]
    return cast(Result, {"op": op, "dtype": dtype, "case": case, **fields})


def read_results(connection: Connection, run: Run, ids: Sequence[int]) -> list[Result]:
    """The run's whole results for those of these cases that it has, in the order given."""
    cases = catalog(connection, run.project_id)
    found = read_fields(connection, [run.key], ids)[run.key]
    return [named(cases, id, found[id]) for id in ids if id in found]


def find_cases(
    connection: Connection,
    run: Run,
    ops: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    statuses: Sequence[Status] = (),
    names: Sequence[str] = (),
) -> list[int]:
    """The ids, ascending, of the run's cases that match. An empty list means all."""
    snapshot = read_snapshot(connection, run)
    cases = catalog(connection, run.project_id)
    chosen = cases.cells_among(ops, dtypes)[cases.cell_of[snapshot.ids]]
    if statuses:
        chosen &= np.isin(snapshot.status, [STATUSES.index(status) for status in statuses])
    ids: list[int] = snapshot.ids[chosen].tolist()
    return [id for id in ids if cases.keys[id][2] in names] if names else ids
