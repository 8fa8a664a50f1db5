"""The stored form of results: those of one block of case ids, column by column, without loss.

A chunk has three zstd frames, so that a reader unpacks only what it needs:

- `numbers`: a format byte, then little-endian float64s with their bytes transposed. A count n; n case ids; n status
  codes; n of each field in `NUMBERS`; n sample counts; all samples. No field can be negative, so −1 means absent.
- `labels` and `notes`: a JSON object with a list of n values for each field that any result has. Notes are the
  long ones. A field that is added to `Result` lands in `labels` without a change of format.
"""

from typing import Any, NamedTuple

import numpy as np
import orjson
import zstandard
from numpy.typing import NDArray

from opboard.analysis.columns import NUMBERS, Columns
from opboard.models import wire

BLOCK = 128
_FORMAT = b"\x01"
_NOTES = ("message", "evidence")


class Chunk(NamedTuple):
    numbers: bytes
    labels: bytes = b""
    notes: bytes = b""


def pack(ids: NDArray[np.intp], results: Columns, compressor: zstandard.ZstdCompressor) -> Chunk:
    parts = ([len(ids)], ids, results.status, results.numbers.ravel(), results.counts, results.samples)
    transposed = np.concatenate(parts, dtype="<f8").view(np.uint8).reshape(-1, 8).T.tobytes()
    labels: dict[str, list[Any]] = {}
    notes: dict[str, list[Any]] = {}
    for name, column in results.others.items():
        if column != [None] * len(column):
            (notes if name in _NOTES else labels)[name] = column
    if "evidence" in notes:  # the one field that may hold numbers which JSON lacks
        notes["evidence"] = wire(notes["evidence"])
    frames = (compressor.compress(orjson.dumps(fields)) if fields else b"" for fields in (labels, notes))
    return Chunk(compressor.compress(_FORMAT + transposed), *frames)


def unpack(chunk: Chunk, decompressor: zstandard.ZstdDecompressor) -> tuple[NDArray[np.intp], Columns]:
    transposed = np.frombuffer(decompressor.decompress(chunk.numbers), np.uint8, offset=len(_FORMAT))
    values = transposed.reshape(8, -1).T.copy().view("<f8").ravel()
    end = 1 + int(values[0]) * (3 + len(NUMBERS))
    table = values[1:end].reshape(3 + len(NUMBERS), -1)
    others: dict[str, list[Any]] = {}
    for frame in filter(None, (chunk.labels, chunk.notes)):
        others |= orjson.loads(decompressor.decompress(frame))
    results = Columns(table[1].astype(np.uint8), table[2:-1], table[-1].astype(np.intp), values[end:], others)
    return table[0].astype(np.intp), results
