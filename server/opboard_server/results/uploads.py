"""Reading a body of results piece by piece. Parsed whole, it would take ten times its size, and half as long again."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from opboard.analysis.columns import Columns
from opboard.analysis.history import CaseKey
from opboard.models import RESULT_BATCH
from opboard_server.errors import Invalid, TooLarge
from opboard_server.http import Body, check_object, parse_json

_PIECE_BYTES = 2**17  # what is parsed at once stays in the processor's cache
_MAX_DOCUMENT_BYTES = 2**20 + 3 * _PIECE_BYTES  # a result of 1 MiB, and its neighbours
_BATCH_BYTES = 2**22


class Batch(NamedTuple):
    keys: list[CaseKey]
    results: Columns

    @classmethod
    def of(cls, results: Sequence[Mapping[str, Any]]) -> Self:
        return cls(list(map(itemgetter("op", "dtype", "case"), results)), Columns.of(results))

    @classmethod
    def joined(cls, pieces: Sequence["Batch"]) -> Self:
        return cls([key for one in pieces for key in one.keys], Columns.joined([one.results for one in pieces]))


def read_batches(body: Body) -> Iterator[Batch]:
    """At least one. A fault is raised when the reading gets to it."""
    pieces: list[Batch] = []
    done = size = 0
    for document in _documents(body.blocks(_PIECE_BYTES)):
        if size >= _BATCH_BYTES:
            yield Batch.joined(pieces)
            pieces, size = [], 0
        pieces.append(Batch.of(_parse(document, done)))
        done += len(pieces[-1].keys)
        size += max(len(document), pieces[-1].results.samples.nbytes)
    yield Batch.joined(pieces)


def _parse(document: bytes, done: int) -> list[dict[str, Any]]:
    """`done` results came before these."""
    is_too_large = len(document) > _MAX_DOCUMENT_BYTES
    try:
        results: list[Any] = parse_json(document, RESULT_BATCH)["results"]
    except Invalid as error:
        fault = re.sub(r"(?<=results\[)\d+", lambda place: str(done + int(place[0])), str(error))
        if done:
            fault = re.sub(r" at line \d+ column \d+$", f" after results[{done - 1}]", fault)
        if not (is_too_large and fault.startswith("Invalid JSON: EOF")):
            raise Invalid(fault) from None
    if is_too_large:
        raise TooLarge(f"results[{done}]: larger than 1 MiB")
    for place, result in enumerate(results, done):
        if evidence := result.get("evidence"):
            result["evidence"] = orjson.Fragment(check_object(evidence, f"results[{place}].evidence").decode())
    return results


def _documents(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """`{"results": […]}`, cut between results into documents of that form. They are all valid only if it is.

    One that cannot be cut small enough is the last.
    """
    text = b""
    for block in blocks:
        if len(text) > _MAX_DOCUMENT_BYTES:
            break
        if cut := _last_comma_between_results(text):
            yield text[:cut] + b"]}"
            text = b'{"results":[' + text[cut + 1 :]
        text += block
    yield text


def _last_comma_between_results(text: bytes) -> int | None:
    codes = np.frombuffer(re.sub(rb"\\.", b"..", text), np.uint8)
    braces = np.flatnonzero((codes == ord("{")) | (codes == ord("}")))
    braces = braces[np.searchsorted(np.flatnonzero(codes == ord('"')), braces) % 2 == 0]  # those outside strings
    opens = codes[braces] == ord("{")
    starts = np.flatnonzero(opens & (np.where(opens, 1, -1).cumsum() == 2))
    if len(starts) < 2:
        return None
    end, start = braces[starts[-1] - 1 : starts[-1] + 1].tolist()
    return text.index(b",", end) if text[end + 1 : start].strip() == b"," else None
