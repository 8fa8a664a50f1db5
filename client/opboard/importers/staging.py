"""Runs held on disk until every file has been read, so that a bad file stores nothing."""

import os
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import countOf, itemgetter
from typing import IO, NamedTuple, Self

import orjson

from opboard.importers.naming import UNKNOWN
from opboard.importers.repeats import fingerprints, occurrences, renamed
from opboard.models import Result, Status
from opboard.results_file import RunHeader, result_line


class Batch(NamedTuple):
    """What memory holds of results that are in the scratch file: 8 bytes each."""

    start: int
    size: int
    fingerprints: "array[int]"
    counts: Counter[Status]
    without_op: int
    without_dtype: int

    @classmethod
    def write(cls, results: list[Result], scratch: IO[bytes]) -> Self:
        start, size = scratch.seek(0, os.SEEK_END), scratch.write(_json_lines(results))
        unplaced = (countOf(map(itemgetter(name), results), UNKNOWN) for name in ("op", "dtype"))
        counts = Counter(map(itemgetter("status"), results))
        return cls(start, size, array("q", fingerprints(results)), counts, *unplaced)


def _json_lines(results: list[Result]) -> bytes:
    """One call for all is several times quicker than one each. Every result starts with its op."""
    lines = orjson.dumps(results)[1:-1].split(b',{"op":')
    if len(lines) != len(results):  # some evidence looks like a result
        return b"".join(map(result_line, results))
    joined = b'\n{"op":'.join(lines) + b"\n"
    # orjson writes a number that is not finite as null.
    return b"".join(map(result_line, results)) if b":null" in joined else joined


@dataclass
class StagedRun:
    header: RunHeader
    counts: Counter[Status] = field(default_factory=Counter)
    repeats: int = 0
    without_op: int = 0
    without_dtype: int = 0
    _batches: list[tuple[Batch, IO[bytes]]] = field(default_factory=list)
    _occurrences: Sequence[int] = ()

    def add(self, batch: Batch, scratch: IO[bytes]) -> None:
        self._batches.append((batch, scratch))
        self.counts.update(batch.counts)
        self.without_op += batch.without_op
        self.without_dtype += batch.without_dtype

    def close(self) -> None:
        every = array("q", b"".join(batch.fingerprints for batch, _ in self._batches))
        self._occurrences, self.repeats = occurrences(every)

    def chunks(self) -> Iterator[bytes]:
        """The results as JSON Lines, each under a name of its own."""
        done = 0
        for batch, scratch in self._batches:
            scratch.seek(batch.start)
            lines = scratch.read(batch.size)
            numbers = self._occurrences[done : done + len(batch.fingerprints)]
            if max(numbers, default=1) > 1:
                lines = b"".join(map(renamed, lines.splitlines(keepends=True), numbers))
            done += len(batch.fingerprints)
            yield lines

    def results(self) -> Iterator[Result]:
        for chunk in self.chunks():
            yield from map(orjson.loads, chunk.splitlines())
