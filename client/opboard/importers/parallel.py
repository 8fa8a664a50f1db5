"""Reads a large JUnit report on several cores.

The file is cut just before some of its test cases, and each piece is read between the file's own opening and
closing tags. A cut in the wrong place (inside a log, or at another depth) leaves a piece that is not well-formed.
Then, as after any other fault, the caller reads the file from its start, and that decides.
"""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple
from xml.parsers import expat

from opboard.errors import BadInput
from opboard.importers.junit import CHUNK_BYTES, JunitReader, last_bytes
from opboard.importers.outcomes import Report
from opboard.importers.placing import Placer
from opboard.importers.retries import without_retried
from opboard.importers.staging import Batch

PIECE_BYTES = 2**23  # a smaller piece does not repay starting a process
_MOST_PIECES = 8
_CASE = b"<testcase "


class Piece(NamedTuple):
    batches: list[tuple[str, Batch]]  # by backend
    report: Report


def read_in_pieces(
    path: Path, placer: Placer, report: Report, new_scratch: Callable[[], IO[bytes]]
) -> list[tuple[str, Batch, IO[bytes]]] | None:
    """Each batch with its backend and its scratch file, or None where the file must be read from its start."""
    cuts = _cuts(path)
    if len(cuts) < 3:
        return None
    import multiprocessing  # slow to import, and most reports end above
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    scratches = [new_scratch() for _ in cuts[1:]]
    # Forked processes share the scratch files, and hash a name as this one does.
    with ProcessPoolExecutor(len(scratches), multiprocessing.get_context("fork")) as pool:
        jobs = [
            pool.submit(_read_piece, path, placer, cuts[0], *span, scratch.fileno())
            for span, scratch in zip(pairwise(cuts), scratches, strict=True)
        ]
        try:
            pieces = [job.result() for job in jobs]
        except (BadInput, expat.ExpatError, LookupError, ValueError, BrokenExecutor):
            return None
    report.tool = "pytest" if any(piece.report.tool == "pytest" for piece in pieces) else pieces[0].report.tool
    report.claims_failures = any(piece.report.claims_failures for piece in pieces)
    report.found_failure = any(piece.report.found_failure for piece in pieces)
    report.was_interrupted = any(piece.report.was_interrupted for piece in pieces)
    return [(*each, scratch) for piece, scratch in zip(pieces, scratches, strict=True) for each in piece.batches]


def _cuts(path: Path) -> list[int]:
    """Where the first test case starts, where each later piece does, and the end."""
    if sys.platform != "linux":  # elsewhere, forking is unsafe or missing
        return []
    size = path.stat().st_size
    count = min(len(os.sched_getaffinity(0)), _MOST_PIECES, size // PIECE_BYTES)
    if count < 2 or not last_bytes(path).rstrip().endswith((b"</testsuites>", b"</testsuite>")):
        return []
    cuts = set()
    with path.open("rb") as file:
        for start in range(0, size, size // count + 1):
            file.seek(start)
            found = file.read(4 * CHUNK_BYTES).find(_CASE)
            if found >= 0:
                cuts.add(start + found)
            elif not start:
                return []
    return [*sorted(cuts), size]


def _read_piece(path: Path, placer: Placer, opening: int, start: int, end: int, descriptor: int) -> Piece:
    gc.disable()
    piece = Piece([], Report())
    reader = JunitReader(piece.report)
    with path.open("rb") as file, os.fdopen(descriptor, "wb", closefd=False) as scratch:
        if reader.feed(file.read(opening)):
            raise BadInput("every piece would repeat the results in the opening")
        closing = reader.closing_tags() if end < path.stat().st_size else b""
        if start > opening:
            reader.forget_suite_names()
        for rows in without_retried(map(reader.feed, _chunks(file, start, end, closing)), piece.report):
            for backend, results in placer.results(rows).items():
                piece.batches.append((backend, Batch.write(results, scratch)))
    return piece


def _chunks(file: IO[bytes], start: int, end: int, closing: bytes) -> Iterator[bytes]:
    file.seek(start)
    while chunk := file.read(min(CHUNK_BYTES, end - file.tell())):
        yield chunk
    yield from [closing, b""] if closing else [b""]
