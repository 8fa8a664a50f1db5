"""Reading results."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import cast

import numpy as np
import zstandard
from sqlalchemy import Connection, select

from opboard.analysis.snapshot import Snapshot
from opboard.models import STATUSES, Result, Status
from opboard_server.projects.catalog import Catalog, catalog
from opboard_server.results.chunks import BLOCK, Chunk, Fields, unpack
from opboard_server.runs.store import Run
from opboard_server.schema import chunks, snapshots


def read_snapshot(connection: Connection, run: Run) -> Snapshot:
    """The snapshot of a run in any state."""
    stored = connection.scalars(select(snapshots.c.data).where(snapshots.c.run_key == run.key))
    pieces = [Snapshot.from_bytes(zstandard.decompress(data)) for data in stored]
    return pieces[0] if len(pieces) == 1 else Snapshot.merged(pieces) if pieces else Snapshot.of([], [])


def read_fields(
    connection: Connection, run_keys: Collection[int], ids: Iterable[int], *, labels: bool = True, notes: bool = True
) -> dict[int, dict[int, Fields]]:
    """These cases' results in these runs, by run key and case id. Leaving out labels or notes saves time."""
    wanted = set(ids)
    frames = {"numbers": True, "labels": labels, "notes": notes}
    names = [name for name, needed in frames.items() if needed]
    query = select(chunks.c.run_key, *(chunks.c[name] for name in names)).where(
        chunks.c.run_key.in_(run_keys), chunks.c.block.in_({id // BLOCK for id in wanted})
    )
    decompressor = zstandard.ZstdDecompressor()
    found: dict[int, dict[int, Fields]] = defaultdict(dict)
    for run_key, *data in connection.execute(query):
        found[run_key] |= unpack(Chunk(**dict(zip(names, data, strict=True))), decompressor, wanted)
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
