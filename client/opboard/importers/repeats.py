"""A name of its own for each result of a run: the server keeps only the first of those that share one."""

import hashlib
from array import array
from collections.abc import Sequence

import orjson

from opboard.models import FAILURES, MAX_CASE_NAME, STATUSES, Result, clip

MARK = " [repeat "
_RANK = {status: 0 if status in FAILURES else 2 if status == "pass" else 1 for status in STATUSES}
_FEW = 50_000


def fingerprints(results: list[Result]) -> list[int]:
    """A hash of each result's identity, with the rank of its status in the two lowest bits."""
    return [hash((each["op"], each["dtype"], each["case"])) & ~3 | _RANK[each["status"]] for each in results]


def occurrences(prints: "array[int]") -> tuple[Sequence[int], int]:
    """Each result's number among its namesakes (empty if there are none), and how many are not the first.

    Failures come first, so the plain name is never green while a namesake failed.
    """
    if len(prints) < _FEW and len({each >> 2 for each in prints}) == len(prints):
        return (), 0
    import numpy as np  # slow to import, and most reports end above

    keys = np.frombuffer(prints, dtype=np.int64)
    order = np.argsort(keys, kind="stable")
    identities = keys[order] >> 2
    is_repeat = np.concatenate(([False], identities[1:] == identities[:-1]))
    if not is_repeat.any():
        return (), 0
    position = np.arange(len(keys), dtype=np.int32)
    numbers = np.empty_like(position)
    numbers[order] = position - np.maximum.accumulate(np.where(is_repeat, 0, position)) + 1
    return array("i", numbers.tobytes()), int(is_repeat.sum())


def renamed(line: bytes, number: int) -> bytes:
    if number == 1:
        return line
    result = orjson.loads(line)
    result["case"] = fitted(f"{result['case']}{MARK}{number}]")
    return orjson.dumps(result) + b"\n"


def fitted(name: str, most: int = MAX_CASE_NAME) -> str:
    """`name` within the length and the characters that a result allows, still distinct from other names."""
    if not name.isprintable():
        name = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in name)
    if len(name) > most:
        name = f"{clip(name, most - 14)} ~{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return name
