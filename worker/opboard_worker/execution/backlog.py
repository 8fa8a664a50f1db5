"""Cuts the cases into batches, each for one child."""

from collections import deque
from collections.abc import Iterator, Sequence

from opboard_worker.cases.definition import CaseKey
from opboard_worker.execution.messages import Batch, Task

_LARGEST_BATCH = 40
_SMALLEST_COMPILED_BATCH = 10


def batches(backends: Sequence[str], keys: Sequence[CaseKey], jobs: int, foresee: bool) -> deque[Batch]:
    """A case's backends follow each other, so that they share its truth.

    The cuts depend on nothing but the arguments, so a compiler's cache knows the batches of a repeated run.
    """
    parts = _parts(keys, jobs, _SMALLEST_COMPILED_BATCH if foresee else 1)
    return deque(Batch([Task(backend, key) for key in part for backend in backends], foresee) for part in parts)


def _parts(keys: Sequence[CaseKey], jobs: int, smallest: int) -> Iterator[Sequence[CaseKey]]:
    """They shrink towards the end, so that the children finish together."""
    start = 0
    while start < len(keys):
        size = max(smallest, min(_LARGEST_BATCH, (len(keys) - start) // (2 * jobs - 1)))
        yield keys[start : start + size]
        start += size
