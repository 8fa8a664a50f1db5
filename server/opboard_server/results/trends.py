"""Many cases over time, as one error and one time a run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from opboard.analysis.history import PASS
from opboard_server.results.store import read_columns
from opboard_server.runs.store import Run


@dataclass(frozen=True)
class Step:
    """One run's word on the cases. A number that none of them has is NaN."""

    run: Run
    cases: int
    not_passing: int
    error: float  # the largest
    time_ns: float  # the geometric mean over the passing cases


def trends(connection: Connection, runs: Sequence[Run], ids: Sequence[int], measure: str) -> list[list[Step]]:
    """A line for each stream that has any of these cases. `runs` are in series order, and `ids` ascend."""
    row_of = {run.key: row for row, run in enumerate(runs)}
    passed, errors, times = table = np.full((3, len(runs), len(ids)), np.nan)
    every = np.array(ids, np.intp)
    for run_key, found, places, results in read_columns(connection, row_of, ids, numbers_only=True):
        figures = np.array([results.status == PASS, results.errors(measure), results.fastest()])
        table[:, row_of[run_key], every.searchsorted(found)] = figures[:, places]
    held, not_passing = (~np.isnan(passed)).sum(axis=1), (passed == 0).sum(axis=1)
    largest = np.fmax.reduce(errors, axis=1, initial=np.nan)
    logs = np.log(times, where=(passed == 1) & (times > 0), out=np.full_like(times, np.nan))

    streams = defaultdict(list)
    for row in np.flatnonzero(held).tolist():
        streams[runs[row].stream_id].append(row)
    return [
        [
            Step(runs[row], int(held[row]), int(not_passing[row]), float(largest[row]), time)
            for row, time in zip(rows, _level(logs[rows]), strict=True)
        ]
        for rows in streams.values()
    ]


def _level(logs: NDArray[np.float64]) -> list[float]:
    """Each run's geometric mean, unmoved by a case that comes or goes: each is measured against its own mean."""
    timed = ~np.isnan(logs)
    with np.errstate(invalid="ignore"):
        usual = np.nansum(logs, axis=0) / timed.sum(axis=0)
        overall = np.nansum(usual) / timed.any(axis=0).sum()
        level: list[float] = np.exp(overall + np.nansum(logs - usual, axis=1) / timed.sum(axis=1)).tolist()
    return level
