"""Storing results. Both functions need the run locked."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import pairwise, starmap

import numpy as np
import zstandard
from numpy.typing import NDArray
from sqlalchemy import Connection, delete, func, insert, select
from typing_extensions import TypedDict

from opboard.analysis.columns import STATUS_CODES, Columns
from opboard.analysis.snapshot import Snapshot
from opboard_server.errors import Conflict
from opboard_server.projects.catalog import Numbering
from opboard_server.results.chunks import BLOCK, Chunk, pack, unpack
from opboard_server.results.store import read_snapshot
from opboard_server.results.uploads import Batch
from opboard_server.runs.store import Run, update_run
from opboard_server.schema import chunks, snapshots

_LEVEL = 1
_MOST_SNAPSHOT_PIECES = 16
_LARGE_PIECE = 2000  # results
_BLOCKS_MERGED_AT_ONCE = 16
_MOST_MERGED_BYTES = 2**22


class Receipt(TypedDict):
    stored: int
    repeated: int  # results of cases that the run had already: the first stands


def add_results(connection: Connection, run: Run, batches: Iterable[Batch]) -> Receipt:
    numbering = Numbering(connection, run.project_id)
    held = read_snapshot(connection, run).ids
    number, sent, added = run.batches, 0, np.zeros(len(STATUS_CODES), int)
    for keys, results in batches:
        ids, first = np.unique(numbering.ids(keys), return_index=True)
        is_new = ~np.isin(ids, held, assume_unique=True)
        ids, first = ids[is_new], first[is_new]
        if len(ids) and run.is_complete:
            case = " ".join(keys[first.min()])
            raise Conflict(f"results[{sent + first.min()}]: run {run.id!r} has finished, and {case} is new to it")
        if len(ids):
            number += 1
            new = results if np.array_equal(first, np.arange(len(keys))) else results.take(first)
            _write_chunks(connection, run, number, ids, new)
            _write_snapshot(connection, run, number, Snapshot.of(ids, new))
            if number % _MOST_SNAPSHOT_PIECES == 0:
                _merge_snapshot(connection, run)
            held = np.concatenate([held, ids])
            added += np.bincount(new.status, minlength=len(added))
        sent += len(keys)
    if stored := int(added.sum()):
        counts = {status: count + int(added[STATUS_CODES[status]]) for status, count in run.counts.items()}
        sizes = {"batches": number, "counts": counts, "highest_case": int(held.max())}
        update_run(connection, run, **sizes, state="open", updated_at=datetime.now(UTC))
    return {"stored": stored, "repeated": sent - stored}


def compact(connection: Connection, run: Run) -> None:
    """Merge what came in several calls, so that the run has one chunk a block, and few pieces of snapshot."""
    if run.batches < 2:
        return
    # A few large pieces read as fast as one, and rewriting them would leave PostgreSQL as much again to vacuum.
    if sum(run.counts.values()) < run.batches * _LARGE_PIECE:
        _merge_snapshot(connection, run)
    of_run = chunks.c.run_key == run.key
    split = connection.scalars(select(chunks.c.block).where(of_run).group_by(chunks.c.block).having(func.count() > 1))
    blocks = sorted(split)
    for start in range(0, len(blocks), _BLOCKS_MERGED_AT_ONCE):
        _merge_chunks(connection, run, blocks[start : start + _BLOCKS_MERGED_AT_ONCE])


def _merge_chunks(connection: Connection, run: Run, blocks: list[int]) -> None:
    these = (chunks.c.run_key == run.key, chunks.c.block.in_(blocks))
    query = select(*(chunks.c[name] for name in Chunk._fields)).where(*these).execution_options(binary=True)
    stored = list(starmap(Chunk, connection.execute(query)))
    if sum(zstandard.frame_content_size(frame) for chunk in stored for frame in chunk if frame) > _MOST_MERGED_BYTES:
        return  # parsed, they could fill the memory, and readers take pieces too
    decompressor = zstandard.ZstdDecompressor()
    id_pieces, pieces = zip(*(unpack(chunk, decompressor) for chunk in stored), strict=True)
    ids, order = np.unique(np.concatenate(id_pieces), return_index=True)
    connection.execute(delete(chunks).where(*these))
    _write_chunks(connection, run, 0, ids, Columns.joined(pieces).take(order))


def _write_chunks(connection: Connection, run: Run, batch: int, ids: NDArray[np.intp], results: Columns) -> None:
    """`ids` ascend."""
    compressor = zstandard.ZstdCompressor(_LEVEL)
    blocks, starts = np.unique(ids // BLOCK, return_index=True)
    rows = [
        {"run_key": run.key, "block": block, "batch": batch}
        | pack(ids[start:stop], results.part(start, stop), compressor)._asdict()
        for block, (start, stop) in zip(blocks.tolist(), pairwise([*starts.tolist(), len(ids)]), strict=True)
    ]
    connection.execute(insert(chunks), rows)


def _write_snapshot(connection: Connection, run: Run, batch: int, snapshot: Snapshot) -> None:
    data = zstandard.compress(snapshot.to_bytes(), _LEVEL)
    connection.execute(insert(snapshots), {"run_key": run.key, "batch": batch, "data": data})


def _merge_snapshot(connection: Connection, run: Run) -> None:
    whole = read_snapshot(connection, run)
    connection.execute(delete(snapshots).where(snapshots.c.run_key == run.key))
    _write_snapshot(connection, run, 0, whole)
