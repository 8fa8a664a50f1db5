"""Runs held on disk until every file has been read, so that a bad file stores nothing."""

import os
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import countOf, itemgetter
from typing import IO

import orjson

from opboard.importers.naming import UNKNOWN
from opboard.importers.repeats import fingerprints, occurrences, renamed
from opboard.models import Result, Status, dumps
from opboard.results_file import RunHeader


@dataclass
class StagedRun:
    """One run's results, in pieces of a scratch file that all runs share. Memory holds 8 bytes a result."""

    header: RunHeader
    scratch: IO[bytes]
    counts: Counter[Status] = field(default_factory=Counter)
    _pieces: list[tuple[int, int, int]] = field(default_factory=list)
    _fingerprints: "array[int]" = field(default_factory=lambda: array("q"))
    _occurrences: Sequence[int] = ()
    repeats: int = 0
    without_op: int = 0
    without_dtype: int = 0

    def add(self, results: list[Result]) -> None:
        if not results:
            return
        # orjson alone is quicker, but writes a number that is not finite as null.
        encoded = zip(map(orjson.dumps, results), results, strict=True)
        lines = b"\n".join(
            [line if len(result) == 4 or b":null" not in line else dumps(result) for line, result in encoded]
        )
        self._pieces.append((self.scratch.seek(0, os.SEEK_END), self.scratch.write(lines), len(results)))
        self._fingerprints.extend(fingerprints(results))
        self.counts.update(map(itemgetter("status"), results))
        self.without_op += countOf(map(itemgetter("op"), results), UNKNOWN)
        self.without_dtype += countOf(map(itemgetter("dtype"), results), UNKNOWN)

    def close(self) -> None:
        self._occurrences, self.repeats = occurrences(self._fingerprints)
        del self._fingerprints[:]

    def chunks(self) -> Iterator[bytes]:
        """The results as JSON Lines, each under a name of its own."""
        done = 0
        for start, size, count in self._pieces:
            self.scratch.seek(start)
            lines = self.scratch.read(size)
            numbers = self._occurrences[done : done + count]
            if max(numbers, default=1) > 1:
                lines = b"\n".join(map(renamed, lines.split(b"\n"), numbers))
            done += count
            yield lines + b"\n"

    def results(self) -> Iterator[Result]:
        for chunk in self.chunks():
            yield from map(orjson.loads, chunk.splitlines())
