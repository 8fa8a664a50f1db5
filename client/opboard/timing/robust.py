"""Order statistics along the last axis that pass over NaN, several times faster than NumPy's own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Logs = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]


def count(values: Logs) -> Indices:
    present: Indices = values.shape[-1] - np.einsum("...i->...", np.isnan(values), dtype=np.int32)
    return present


def quantiles(values: Logs, *shares: float) -> list[Logs]:
    """Interpolated quantiles; NaN for a row with no value."""
    if not values.shape[-1]:
        return [np.full(values.shape[:-1], np.nan, values.dtype) for _ in shares]
    ordered = np.sort(values, axis=-1).ravel()
    last = np.maximum(count(values) - 1, 0)
    starts = np.arange(0, len(ordered), values.shape[-1]).reshape(values.shape[:-1])
    found = []
    for share in shares:
        rank = last * share
        below = rank.astype(np.intp)
        low, high = ordered[starts + below], ordered[starts + np.minimum(below + 1, last)]
        found.append(low + (high - low) * (rank - below).astype(values.dtype))
    return found


def median(values: Logs) -> Logs:
    return quantiles(values, 0.5)[0]


def only(values: Logs, where: Flags) -> Logs:
    return np.where(where, values, np.float32(np.nan))


def scatter(deviations: Logs) -> Logs:
    """A standard deviation that ignores rare spikes, but not a second mode that one run in five falls into."""
    return quantiles(np.abs(deviations), 0.85)[0] / 1.44


def latest(values: Logs, most: int, before: Indices | None = None) -> Logs:
    """Each row's last `most` values, or its last ones ahead of the column `before`; NaN where it has too few."""
    width = values.shape[1]
    ends = np.broadcast_to(width if before is None else before, len(values))
    columns = ends[:, None] - np.arange(1, min(most, width) + 1)
    found = only(np.take_along_axis(values, np.maximum(columns, 0), 1), columns >= 0)
    gaps = np.flatnonzero(count(found) < np.minimum(most, ends))
    if len(gaps):
        rows = only(values[gaps], np.arange(width) < ends[gaps, None])[:, ::-1]
        order = np.argsort(np.isnan(rows), axis=1, kind="stable")
        found[gaps] = np.take_along_axis(rows, order[:, :most], 1)
    return found


def short_history(runs: Indices) -> Logs:
    """A factor for noise that was measured on few runs, and so may be well short of the truth."""
    return 1 + 4 / np.maximum(runs, 1)
