"""Errors that double or halve. Inputs are fixed, so that is news even while a case passes, however small the error."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from math import log

import numpy as np

from opboard.analysis.changes import Change, rounded
from opboard.analysis.history import History, last_where
from opboard.timing.robust import Flags, Indices, Logs, count, median, only

DOUBLE = 1.99  # a doubling stays one after rounding
_BACK = 1.5  # an error within this factor of the old one is fixed
_EXACT, _INFINITE = -200.0, 200.0  # in the place of their logarithms
# The absolute error sees the large outputs. Of the measures that see the small ones, the steadiest that a case has.
_SCALED = ("budget_used", "max_ulp_error", "max_rel_error")


def drifts(history: History, known: Sequence[Change]) -> list[Change]:
    """The cases whose error at the head is twice, or half, what it has been since it last changed."""
    places = [history.place[run.key] for run in history.recent]
    settled = np.zeros(len(history.ids), np.intp)
    for change in known:
        if change.kind == "accuracy" and change.case is not None and change.run in history.place:
            column = history.column_of[change.case]
            settled[column] = max(settled[column], bisect_left(places, history.place[change.run]))

    found: dict[int, Change] = {}
    for measure, columns, errors in _suspects(history, places):
        with np.errstate(divide="ignore"):
            logs = np.clip(np.log(errors), _EXACT, _INFINITE)
        since = np.arange(len(errors) - 1) >= settled[columns, None]
        last = last_where(~np.isnan(errors[:-1]))
        for sign in (1, -1):
            rose, level = _rose(sign * logs.T, since, last)
            for at in np.flatnonzero(rose).tolist():
                case, past = int(history.ids[columns[at]]), errors[:-1, at]
                if case in found and (found[case].worse or sign < 0):
                    continue
                before = rounded(past[np.nanargmin(np.abs(logs[:-1, at] - sign * level[at]))])
                last_good = history.recent[last[at]].key
                after = rounded(errors[-1, at])
                found[case] = Change("accuracy", case, history.head.key, last_good, before, after, sign > 0, measure)
    return list(found.values())


def _suspects(history: History, places: list[int]) -> Iterator[tuple[str, Indices, Logs]]:
    """For each measure, the cases whose error is far from some earlier one, and their errors run by run."""
    comparable = history.comparable[places]
    unscaled = np.ones(len(history.ids), bool)
    for measure in ("max_abs_error", *_SCALED):
        has_none = np.isnan(history.table(measure, [history.head])[0]) | ~comparable[-1]
        if (has_none | ~unscaled).all():
            continue
        errors = only(history.table(measure, history.recent), comparable)
        now = errors[-1].astype(np.float64)
        low, high = (way.reduce(errors[:-1], initial=np.nan).astype(np.float64) for way in (np.fmin, np.fmax))
        far = ((now > low) & (now >= DOUBLE * low)) | ((now < high) & (DOUBLE * now <= high))
        if measure in _SCALED:
            far &= unscaled
            unscaled &= np.isnan(now) | np.isnan(low)
        yield measure, np.flatnonzero(far), errors[:, far]


def _rose(logs: Logs, since: Flags, last: Indices) -> tuple[Flags, Logs]:
    """Whether each row's last value is a doubling, and of what level."""
    past, now = logs[:, :-1], logs[:, -1]
    if not past.size:
        return np.zeros(len(now), bool), now
    moves = np.diff(_filled(past))
    steady = only(past, since)
    previous, top = past[np.arange(len(past)), last], np.fmax.reduce(steady, axis=1)
    # A kernel that is not deterministic has an error that wanders: it must leave the range that it wanders in.
    wanders = _both_ways(moves, 0) & (2 * (np.abs(moves) > 0).sum(1) >= count(past))
    leaps = _both_ways(moves, log(DOUBLE))
    level = np.where(wanders, median(steady), np.fmin(median(steady), previous))
    bar = np.maximum(level + log(DOUBLE), np.where(wanders, top + log(_BACK), previous))
    bar = np.where(leaps, np.fmax.reduce(past, axis=1) + log(DOUBLE), bar)
    return (now >= bar) & (now > previous), level


def _both_ways(moves: Logs, least: float) -> Flags:
    ups, downs = (moves > least).sum(1), (moves < -least).sum(1)
    both: Flags = (ups > 0) & (downs > 0) & (ups + downs >= 3)
    return both


def _filled(values: Logs) -> Logs:
    """With each gap holding the value before it."""
    source = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)
    return np.take_along_axis(values, source, 1)


def detect(history: History, known: Sequence[Change]) -> list[Change]:
    found = drifts(history, known)
    now: dict[str | None, Logs] = {}
    for change in known:
        if change.kind == "accuracy" and change.is_open and (column := history.column_of[change.case]) >= 0:
            if change.measure not in now:
                errors = history.table(str(change.measure), [history.head])[0]
                now[change.measure] = only(errors, history.comparable[-1])
            if history.has_new_inputs[column]:
                change.outcome = "superseded"
            elif now[change.measure][column] <= _BACK * float(change.before or 0):
                change.outcome = "fixed"
    return found
