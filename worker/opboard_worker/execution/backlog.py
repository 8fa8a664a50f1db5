"""Cuts the cases into batches, each for one child."""

import math
from collections import deque
from collections.abc import Iterator, Sequence

from opboard_worker.cases.definition import CaseKey
from opboard_worker.execution.messages import Batch, Task

_LARGEST_BATCH = 40
_LARGEST_FORESEEN_BATCH = 80


def batches(backends: Sequence[str], keys: Sequence[CaseKey], jobs: int, foresee: bool) -> deque[Batch]:
    """A case's backends follow each other, so that they share its truth.

    The cuts depend on nothing but the arguments, so a compiler's cache knows the batches of a repeated run.
    """
    parts = (_dealt if foresee else _shrinking)(keys, jobs)
    return deque(Batch([Task(backend, key) for key in part for backend in backends], foresee) for part in parts)


def _shrinking(keys: Sequence[CaseKey], jobs: int) -> Iterator[Sequence[CaseKey]]:
    """Smaller towards the end, so that the children finish together."""
    start = 0
    while start < len(keys):
        size = max(1, min(_LARGEST_BATCH, (len(keys) - start) // (2 * jobs - 1)))
        yield keys[start : start + size]
        start += size


def _dealt(keys: Sequence[CaseKey], jobs: int) -> Iterator[Sequence[CaseKey]]:
    """As few as can be, since each costs a run of the compiler. Neighbours cost alike, so they are dealt in turn."""
    rounds = math.ceil(len(keys) / (jobs * _LARGEST_FORESEEN_BATCH))
    for number in range(rounds):
        pile = keys[number * len(keys) // rounds : (number + 1) * len(keys) // rounds]
        yield from (pile[job::jobs] for job in range(min(jobs, len(pile))))
