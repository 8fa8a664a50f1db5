"""Changes of status, and cases that vanish."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from opboard.analysis.changes import Change
from opboard.analysis.history import ABSENT, PASS, RECENT_RUNS, History
from opboard.models import STATUSES
from opboard.timing.robust import Flags

_FLIPS = 3
_TORCHS_OWN_SUITE = "opinfo"


def flaky(status: NDArray[np.uint8]) -> Flags:
    """The columns that went between passing and not passing three times or more in their last 20 rows."""
    flips = np.zeros(status.shape[1], np.uint8)
    last = np.full(status.shape[1], ABSENT, np.uint8)
    for row in status[-RECENT_RUNS:]:
        flips += (row != ABSENT) & (last != ABSENT) & ((row == PASS) != (last == PASS))
        last = np.where(row == ABSENT, last, row)
    return flips >= _FLIPS


def transitions(history: History, among: Flags, *, worse: bool = True) -> list[Change]:
    """For the cases `among` these, the change from the previous status to the head's."""
    columns, head = np.flatnonzero(among), history.head.key
    names, keys = (*STATUSES, None), (*(run.key for run in history.runs), None)
    facts = (history.ids, history.last_seen, history.previous, history.status[-1])
    return [
        Change("status" if names[after] else "missing", case, head, keys[seen], names[before], names[after], worse)
        for case, seen, before, after in zip(*(fact[columns].tolist() for fact in facts), strict=True)
    ]


def vanished(history: History) -> list[Change]:
    """The cases that the head set out to cover, and lacks."""
    head = history.head
    same_suite = np.array([run.info.get("suite") == head.info.get("suite") for run in history.runs])
    gone = history.standing & same_suite[history.last_seen] & (history.status[-1] == ABSENT)
    changes = transitions(history, history.selected(head, gone))
    # Only torch's own samples come and go with torch, and no upgrade removes most of them.
    if _TORCHS_OWN_SUITE in (head.info.get("suite") or "") and len(changes) <= len(head.snapshot):
        now = head.environment.get("torch")
        other_torch = {run.key for run in history.runs if now and run.environment.get("torch") not in (None, now)}
        for change in changes:
            change.excuse = "removed" if change.last_good in other_torch else None
    return changes


def detect(history: History, known: Sequence[Change]) -> list[Change]:
    now, previous = history.status[-1], history.previous
    is_flaky = flaky(history.status)
    already_broken, already_missing, returned = np.zeros(len(now), bool), set(), []
    for change in known:
        if not change.is_open or change.kind not in ("status", "missing") or change.case is None:
            continue
        column = history.column_of[change.case]
        status = now[column] if column >= 0 else ABSENT
        if change.kind == "missing":
            if status == ABSENT:
                already_missing.add(change.case)
                continue
            change.outcome = "fixed"
            if change.before == "pass" and status != PASS and previous[column] == ABSENT:
                returned.append(
                    Change("status", change.case, history.head.key, change.last_good, "pass", STATUSES[status])
                )
        elif status == PASS:
            change.outcome = "fixed"
        elif column >= 0:
            already_broken[column] = True
            change.excuse = "flaky" if is_flaky[column] else None

    breaks = (previous == PASS) & (now != PASS) & (now != ABSENT) & ~already_broken
    broken = transitions(history, breaks)
    for change in compress(broken, is_flaky[breaks].tolist()):
        change.excuse = "flaky"
    mended = transitions(history, (now == PASS) & (previous != PASS) & (previous != ABSENT) & ~is_flaky, worse=False)
    missing = [change for change in vanished(history) if change.case not in already_missing]
    return [*broken, *returned, *missing, *mended]
