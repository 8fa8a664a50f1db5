"""The stored form of results: those of one block of case ids, column by column, without loss.

A chunk has three zstd frames, so that a reader unpacks only what it needs:

- `numbers`: a format byte, then little-endian float64s with their bytes transposed. A count n; n case ids; n status
  codes; n of each field in `_NUMBERS`; n sample counts; all samples. No field can be negative, so −1 means absent.
- `labels` and `notes`: a JSON object with a list of n values for each field that any result has. Notes are the
  long ones. A field that is added to `Result` lands in `labels` without a change of format.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson
import zstandard
from numpy.typing import NDArray

from opboard.models import Result, Status, dumps

BLOCK = 128
_FORMAT = b"\x01"
# These three are part of the format, whatever becomes of the models.
_STATUSES: tuple[Status, ...] = ("pass", "fail", "error", "crash", "timeout", "unsupported", "fallback", "skip")
_NUMBERS = ("max_abs_error", "max_rel_error", "max_ulp_error", "budget_used", "compile_ns")
_NOTES = ("message", "evidence")
_CODES = {status: code for code, status in enumerate(_STATUSES)}
_LABELS = tuple(
    name
    for name in Result.__annotations__
    if name not in ("op", "dtype", "case", "status", "times_ns", *_NUMBERS, *_NOTES)
)

Fields = dict[str, Any]  # a result without its case's names


class Chunk(NamedTuple):
    numbers: bytes
    labels: bytes = b""
    notes: bytes = b""


def pack(ids: Sequence[int], results: Sequence[Mapping[str, Any]], compressor: zstandard.ZstdCompressor) -> Chunk:
    values: list[float] = [len(ids), *ids, *[_CODES[result["status"]] for result in results]]
    for name in _NUMBERS:
        values += [-1.0 if (value := result.get(name)) is None else value for result in results]
    samples = [result.get("times_ns") for result in results]
    values += [-1.0 if times is None else len(times) for times in samples]
    values += chain.from_iterable(filter(None, samples))
    transposed = np.array(values, "<f8").view(np.uint8).reshape(-1, 8).T.tobytes()

    def columns(names: Iterable[str]) -> bytes:
        every = {name: [result.get(name) for result in results] for name in names}
        used = {name: column for name, column in every.items() if column.count(None) < len(column)}
        return compressor.compress(dumps(used)) if used else b""

    return Chunk(compressor.compress(_FORMAT + transposed), columns(_LABELS), columns(_NOTES))


def unpack(chunk: Chunk, decompressor: zstandard.ZstdDecompressor, wanted: set[int] | None = None) -> dict[int, Fields]:
    """The chunk's results by case id: all, or the wanted ones."""
    table, all_samples = _numbers(chunk.numbers, decompressor)
    ids = table[0].astype(int).tolist()
    positions = [position for position, id in enumerate(ids) if wanted is None or id in wanted]
    if not positions:
        return {}
    ends = np.maximum(table[-1], 0).cumsum()[positions]
    columns: dict[str, list[Any]] = {}
    for frame in filter(None, (chunk.labels, chunk.notes)):
        columns |= orjson.loads(decompressor.decompress(frame))

    results = {}
    for position, row, stop in zip(positions, table.T[positions].tolist(), ends.tolist(), strict=True):
        _, code, *numbers, samples = row
        fields: Fields = {"status": _STATUSES[int(code)]}
        fields |= {name: value for name, value in zip(_NUMBERS, numbers, strict=True) if value != -1}
        if samples != -1:
            fields["times_ns"] = all_samples[int(stop - samples) : int(stop)].tolist()
        fields |= {name: column[position] for name, column in columns.items() if column[position] is not None}
        results[ids[position]] = fields
    return results


def figures(numbers: bytes, decompressor: zstandard.ZstdDecompressor, measure: str) -> NDArray[np.float64]:
    """Four rows, at a small part of `unpack`'s cost: case id, whether it passed, one error, and the fastest sample.

    What is absent is NaN, and an error of NaN counts as infinite.
    """
    table, samples = _numbers(numbers, decompressor)
    rows = table[[0, 1, 2 + _NUMBERS.index(measure), -1]]
    _, status, error, times = rows
    status[:] = status == _CODES["pass"]
    error[np.isnan(error)] = np.inf
    error[error == -1] = np.nan
    timed = times > 0
    starts = times[timed].cumsum() - times[timed]
    times[timed], times[~timed] = np.minimum.reduceat(samples, starts.astype(np.intp)), np.nan
    return rows


def _numbers(frame: bytes, decompressor: zstandard.ZstdDecompressor) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A table with a column for each result, and the samples of them all."""
    transposed = np.frombuffer(decompressor.decompress(frame), np.uint8, offset=len(_FORMAT))
    values = transposed.reshape(8, -1).T.copy().view("<f8").ravel()
    count = int(values[0])
    end = 1 + count * (3 + len(_NUMBERS))
    return values[1:end].reshape(-1, count), values[end:]
