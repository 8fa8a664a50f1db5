"""Storing results. Both functions need the run locked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import zstandard
from sqlalchemy import Connection, delete, func, insert, select
from typing_extensions import TypedDict

from opboard.analysis.snapshot import Snapshot
from opboard.models import Result
from opboard_server.errors import Conflict
from opboard_server.projects.catalog import case_ids
from opboard_server.results.chunks import BLOCK, Chunk, Fields, pack, unpack
from opboard_server.results.store import read_snapshot
from opboard_server.runs.store import Run, update_run
from opboard_server.schema import chunks, snapshots

_LEVEL = 1
_MOST_SNAPSHOT_PIECES = 16
_LARGE_PIECE = 2000  # results
_BLOCKS_MERGED_AT_ONCE = 32
_KEY = itemgetter("op", "dtype", "case")


class Receipt(TypedDict):
    stored: int
    repeated: int  # results of cases that the run had already: the first stands


def add_results(connection: Connection, run: Run, results: Sequence[Result]) -> Receipt:
    ids = np.array(case_ids(connection, run.project_id, list(map(_KEY, results))), np.int64)
    distinct, first = np.unique(ids, return_index=True)
    held = read_snapshot(connection, run)
    is_new = ~np.isin(distinct, held.ids, assume_unique=True)
    new_ids, positions = distinct[is_new].tolist(), first[is_new].tolist()
    if not new_ids:
        return {"stored": 0, "repeated": len(results)}
    if run.is_complete:
        position = min(positions)
        case = " ".join(_KEY(results[position]))
        raise Conflict(f"results[{position}]: run {run.id!r} has finished, and {case} is new to it")

    new = [results[position] for position in positions]
    batch = run.batches + 1
    _write_chunks(connection, run, batch, new_ids, new)
    snapshot = Snapshot.of(new_ids, new)
    if batch % _MOST_SNAPSHOT_PIECES:
        _write_snapshot(connection, run, batch, snapshot)
    else:
        _replace_snapshot(connection, run, Snapshot.merged([held, snapshot]))
    added = Counter(map(itemgetter("status"), new))
    counts = {status: count + added[status] for status, count in run.counts.items()}
    update_run(connection, run, batches=batch, counts=counts, state="open", updated_at=datetime.now(UTC))
    return {"stored": len(new), "repeated": len(results) - len(new)}


def compact(connection: Connection, run: Run) -> None:
    """Merge what came in several calls, so that the run has one chunk a block, and few pieces of snapshot."""
    if run.batches < 2:
        return
    # A few large pieces read as fast as one, and rewriting them would leave PostgreSQL as much again to vacuum.
    if sum(run.counts.values()) < run.batches * _LARGE_PIECE:
        _replace_snapshot(connection, run, read_snapshot(connection, run))
    of_run = chunks.c.run_key == run.key
    split = connection.scalars(select(chunks.c.block).where(of_run).group_by(chunks.c.block).having(func.count() > 1))
    blocks = sorted(split)
    decompressor = zstandard.ZstdDecompressor()
    for start in range(0, len(blocks), _BLOCKS_MERGED_AT_ONCE):
        pieces = delete(chunks).where(of_run, chunks.c.block.in_(blocks[start : start + _BLOCKS_MERGED_AT_ONCE]))
        merged: dict[int, Fields] = {}
        for piece in connection.execute(pieces.returning(*(chunks.c[name] for name in Chunk._fields))):
            merged |= unpack(Chunk(*piece), decompressor)
        ids = sorted(merged)
        _write_chunks(connection, run, 0, ids, [merged[id] for id in ids])


def _write_chunks(
    connection: Connection, run: Run, batch: int, ids: list[int], results: Sequence[Mapping[str, Any]]
) -> None:
    compressor = zstandard.ZstdCompressor(_LEVEL)
    rows = []
    start = 0
    for block, members in groupby(id // BLOCK for id in ids):
        stop = start + len(list(members))
        chunk = pack(ids[start:stop], results[start:stop], compressor)
        rows.append({"run_key": run.key, "block": block, "batch": batch, **chunk._asdict()})
        start = stop
    connection.execute(insert(chunks), rows)


def _write_snapshot(connection: Connection, run: Run, batch: int, snapshot: Snapshot) -> None:
    data = zstandard.compress(snapshot.to_bytes(), _LEVEL)
    connection.execute(insert(snapshots), {"run_key": run.key, "batch": batch, "data": data})


def _replace_snapshot(connection: Connection, run: Run, snapshot: Snapshot) -> None:
    connection.execute(delete(snapshots).where(snapshots.c.run_key == run.key))
    _write_snapshot(connection, run, 0, snapshot)
