"""Results by column, without loss: what snapshots and a server's stored chunks are both made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from opboard.models import STATUSES

# Databases hold statuses and numbers by their places in these two.
STATUS_CODES = {status: code for code, status in enumerate(STATUSES)}
NUMBERS = ("max_abs_error", "max_rel_error", "max_ulp_error", "budget_used", "compile_ns")
NOT_REPORTED = -1  # no number can be negative
_NOT_OTHERS = {"op", "dtype", "case", "status", "times_ns", *NUMBERS}


@dataclass(frozen=True)
class Columns:
    """Every field but the case's names."""

    status: NDArray[np.uint8]  # an index into STATUSES
    numbers: NDArray[np.float64]  # a row for each of NUMBERS
    counts: NDArray[np.intp]  # of each result's timing samples
    samples: NDArray[np.float64]  # those of one result after another's
    others: dict[str, list[Any]]  # the remaining fields that any result has

    def __len__(self) -> int:
        return len(self.status)

    @classmethod
    def of(cls, results: Sequence[Mapping[str, Any]]) -> Self:
        names = set[str]().union(*results)
        fields = {name: [result.get(name) for result in results] for name in names - {"op", "dtype", "case", "status"}}
        numbers = np.full((len(NUMBERS), len(results)), float(NOT_REPORTED))
        for row, name in zip(numbers, NUMBERS, strict=True):
            if name in fields:
                row[:] = np.fromiter([NOT_REPORTED if one is None else one for one in fields[name]], np.float64)
        times = fields.get("times_ns", [None] * len(results))
        return cls(
            np.fromiter(map(STATUS_CODES.__getitem__, map(itemgetter("status"), results)), np.uint8),
            numbers,
            np.fromiter([NOT_REPORTED if own is None else len(own) for own in times], np.intp),
            np.fromiter(chain.from_iterable(filter(None, times)), np.float64),
            {name: fields[name] for name in sorted(names - _NOT_OTHERS)},
        )

    @classmethod
    def joined(cls, pieces: Sequence["Columns"]) -> Self:
        arrays = zip(*((one.status, one.numbers, one.counts, one.samples) for one in pieces), strict=True)
        status, numbers, counts, samples = (np.concatenate(same, axis=-1) for same in arrays)
        names = dict.fromkeys(name for one in pieces for name in one.others)
        others = {name: list(chain.from_iterable(one.other(name) for one in pieces)) for name in names}
        return cls(status, numbers, counts, samples, others)

    def other(self, name: str) -> list[Any]:
        return self.others.get(name) or list(repeat(None, len(self)))

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """Where each result's samples begin, and where the last one's end."""
        return np.concatenate([[0], np.maximum(self.counts, 0).cumsum()])

    def part(self, start: int, stop: int) -> Self:
        samples = self.samples[self.starts[start] : self.starts[stop]]
        others = {name: column[start:stop] for name, column in self.others.items()}
        return type(self)(
            self.status[start:stop], self.numbers[:, start:stop], self.counts[start:stop], samples, others
        )

    def take(self, positions: NDArray[np.intp]) -> Self:
        counts, listed = self.counts[positions], positions.tolist()
        held = np.maximum(counts, 0)
        samples = self.samples[np.repeat(self.starts[positions] - (held.cumsum() - held), held) + np.arange(held.sum())]
        others = {name: list(map(column.__getitem__, listed)) for name, column in self.others.items()}
        return type(self)(self.status[positions], self.numbers[:, positions], counts, samples, others)

    def rows(self, positions: NDArray[np.intp]) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [{"status": STATUSES[code]} for code in self.status[positions].tolist()]
        for name, values in zip(NUMBERS, self.numbers[:, positions].tolist(), strict=True):
            for row, value in zip(rows, values, strict=True):
                if value != NOT_REPORTED:
                    row[name] = value
        samples = self.samples.tolist()
        for row, start, count in zip(
            rows, self.starts[positions].tolist(), self.counts[positions].tolist(), strict=True
        ):
            if count != NOT_REPORTED:
                row["times_ns"] = samples[start : start + count]
        listed = positions.tolist()
        for name, column in self.others.items():
            for row, position in zip(rows, listed, strict=True):
                if column[position] is not None:
                    row[name] = column[position]
        return rows

    def errors(self, name: str) -> NDArray[np.float64]:
        """NaN where there is none. An error of NaN counts as infinite."""
        values = self.numbers[NUMBERS.index(name)]
        return np.where(values == NOT_REPORTED, np.nan, np.where(np.isnan(values), np.inf, values))

    def fastest(self) -> NDArray[np.float64]:
        """Each result's fastest sample, or NaN. A sample of zero is a clock that did not tick."""
        fastest, timed = np.full(len(self), np.nan), self.counts > 0
        fastest[timed] = np.fmin.reduceat(np.where(self.samples > 0, self.samples, np.nan), self.starts[:-1][timed])
        return fastest
