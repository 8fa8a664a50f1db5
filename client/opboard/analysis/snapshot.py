"""A few numbers for each of a run's results, as columns: all that the analysis reads."""

import struct
from dataclasses import dataclass
from typing import Any, Self
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opboard.analysis.columns import Columns

SPREAD_UNIT = 0.01

# The stored form: a header, then these columns, each as planes of bytes, which compress well.
# Databases hold it for good: a change takes a new version, and the old one stays readable.
_VERSION = 1
_HEADER = struct.Struct("<BI")  # version, results
_COLUMNS = {
    "ids": "<i4",
    "status": "u1",
    "inputs": "<u4",
    "time_ns": "<f4",
    "spread": "u1",
    "max_abs_error": "<f4",
    "max_rel_error": "<f4",
    "max_ulp_error": "<f4",
    "budget_used": "<f4",
}
_WIDTH = sum(np.dtype(dtype).itemsize for dtype in _COLUMNS.values())


@dataclass(frozen=True)
class Snapshot:
    """Columns in the order of `ids`, which ascend. A number that was not reported is NaN."""

    ids: NDArray[np.int32]
    status: NDArray[np.uint8]  # an index into STATUSES
    inputs: NDArray[np.uint32]  # a hash of the input digest and the reference; 0 without a digest
    time_ns: NDArray[np.float32]  # the fastest sample, which interference touches least
    spread: NDArray[np.uint8]  # log(geometric mean of the samples / fastest), in SPREAD_UNITs
    max_abs_error: NDArray[np.float32]
    max_rel_error: NDArray[np.float32]  # only where there is no max_ulp_error, which says the same
    max_ulp_error: NDArray[np.float32]
    budget_used: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of(cls, ids: ArrayLike, results: Columns) -> Self:
        """`ids` are distinct, one for each result."""
        ulp, fastest = _narrowed(results.errors("max_ulp_error")), results.fastest()
        return cls._sorted(
            ids=np.asarray(ids, np.int32),
            status=results.status,
            inputs=_inputs(results),
            time_ns=_narrowed(fastest),
            spread=_spread(results, fastest),
            max_abs_error=_narrowed(results.errors("max_abs_error")),
            max_rel_error=_narrowed(np.where(np.isnan(ulp), results.errors("max_rel_error"), np.nan)),
            max_ulp_error=ulp,
            budget_used=_narrowed(results.errors("budget_used")),
        )

    @classmethod
    def _sorted(cls, **columns: NDArray[Any]) -> Self:
        if (columns["ids"][1:] > columns["ids"][:-1]).all():
            return cls(**columns)
        order = np.argsort(columns["ids"], kind="stable")
        return cls(**{name: column[order] for name, column in columns.items()})

    def to_bytes(self) -> bytes:
        parts = [_HEADER.pack(_VERSION, len(self))]
        for name, dtype in _COLUMNS.items():
            column = (np.diff(self.ids, prepend=0) if name == "ids" else getattr(self, name)).astype(dtype)
            parts.append(column.view(np.uint8).reshape(len(self), column.itemsize).T.tobytes())
        return b"".join(parts)

    @classmethod
    def from_bytes(cls, *pieces: bytes) -> Self:
        """One snapshot from any number of stored ones that share no case."""
        headers = [_HEADER.unpack_from(data) for data in pieces]
        total, start = sum(size for _, size in headers), 0
        columns = {name: np.empty(total, dtype) for name, dtype in _COLUMNS.items()}
        for data, (version, size) in zip(pieces, headers, strict=True):
            if version != _VERSION:
                raise ValueError(f"a snapshot of version {version} was written by a newer opboard")
            planes = iter(np.frombuffer(data, np.uint8, offset=_HEADER.size).reshape(_WIDTH, size))
            for column in columns.values():
                for plane in column[start : start + size].view(np.uint8).reshape(size, column.itemsize).T:
                    plane[:] = next(planes)
            ids = columns["ids"][start : start + size]
            ids.cumsum(out=ids)
            start += size
        return cls._sorted(**columns)


def _inputs(results: Columns) -> NDArray[np.uint32]:
    pairs = zip(results.other("input_digest"), results.other("reference"), strict=True)
    hashes = [crc32((digest + (reference or "")).encode()) or 1 if digest else 0 for digest, reference in pairs]
    return np.fromiter(hashes, np.uint32)


def _narrowed(values: NDArray[np.float64]) -> NDArray[np.float32]:
    """Narrowing must turn no error into an exact zero, and no finite one into infinity."""
    limits = np.finfo(np.float32)
    narrowed = np.where((values > 0) & (values < np.inf), np.clip(values, limits.tiny, limits.max), values)
    return narrowed.astype(np.float32)


def _spread(results: Columns, fastest: NDArray[np.float64]) -> NDArray[np.uint8]:
    spread, timed = np.zeros(len(results), np.uint8), results.counts > 0
    counts = results.counts[timed]
    logs = np.log(results.samples, where=results.samples > 0, out=np.full_like(results.samples, -np.inf))
    above = np.fmax(logs - np.repeat(np.log(fastest[timed]), counts), 0)
    spread[timed] = np.minimum(np.rint(np.add.reduceat(above, results.starts[:-1][timed]) / counts / SPREAD_UNIT), 255)
    return spread
