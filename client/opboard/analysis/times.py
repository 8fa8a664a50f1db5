"""Changes in time: the statistics of `opboard.timing`, applied to a history and its known changes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import log

import numpy as np

from opboard.analysis.changes import Change, rounded
from opboard.analysis.history import TIMED_RUNS, History, last_where
from opboard.analysis.snapshot import SPREAD_UNIT
from opboard.timing.jumps import jumps
from opboard.timing.machine import BEYOND_DRIFT
from opboard.timing.robust import Indices, Logs, only
from opboard.timing.steps import SMALLEST, UNDONE, Steps, can_step, case_steps, levels, whole_run_step

_MEASURE = "times_ns"
_BLUR = 2  # runs by which noise may move the blame for a step
_STILL_SLOW = log(1.15)


class _Times:
    """The timed runs of a history, with every known step taken out of them, so that only new ones show."""

    def __init__(self, history: History, known: Sequence[Change]) -> None:
        self.history = history
        places = [place for place, run in enumerate(history.runs) if run.is_timed][-TIMED_RUNS:]
        self.runs = [history.runs[place] for place in places]
        self.place = {run.key: place for place, run in enumerate(self.runs)}
        times = only(history.table("time_ns", self.runs), history.comparable[places])
        self.logs: Logs = np.ascontiguousarray(np.log(times, out=times).T)
        self.ops = history.cases.ops[history.ids]
        self.settled = np.zeros(len(history.ids), np.intp)
        self.whole_run_steps: list[int] = []
        for change in known:
            if change.kind == "time" and change.run in self.place:
                self.take_out(change)
        # A run of one operator says nothing of the others.
        timed_ops = self.ops[~np.isnan(self.logs[:, -1])]
        self.stands_for_all = not history.head.selection or bool((timed_ops != timed_ops[:1]).any())

    def take_out(self, step: Change) -> None:
        place = self.place[step.run]
        if step.case is None:
            self.logs[:, :place] += step.size
            self.whole_run_steps.append(place)
        elif (column := self.history.column_of[step.case]) >= 0:
            self.logs[column, :place] += step.size
            self.settled[column] = max(self.settled[column], place)

    def changes(self, rows: Indices, run: Indices, size: Logs) -> list[Change]:
        logs = self.logs[rows]
        last_good = last_where((~np.isnan(logs) & (np.arange(len(self.runs)) < run[:, None])).T)
        before, after = map(np.exp, levels(logs, run))
        facts = (self.history.ids[rows], run, last_good, before, after, size)
        return [self.change(*row) for row in zip(*(fact.tolist() for fact in facts), strict=True)]

    def whole_run_change(self, run: int, size: float) -> Change:
        """Its times are geometric means over the cases that both sides have."""
        before, after = levels(self.logs, np.full(len(self.logs), run))
        both = ~np.isnan(before + after)
        return self.change(None, run, run - 1, np.exp(before[both].mean()), np.exp(after[both].mean()), size)

    def change(self, case: int | None, run: int, last_good: int, before: float, after: float, size: float) -> Change:
        first, last = self.runs[run].key, self.runs[last_good].key
        return Change("time", case, first, last, rounded(before, 5), rounded(after, 5), size > 0, _MEASURE, size)


def slowdowns(history: History, known: Sequence[Change]) -> list[Change]:
    """What the head shows by itself: cases that stand clear of their noise, or else the whole run."""
    if not history.head.is_timed or not any(run.is_timed for run in history.runs[:-1]):
        return []
    times = _Times(history, known)
    spread = history.table("spread", times.runs[-2:], 0).min(axis=0) * np.float32(SPREAD_UNIT)
    found = jumps(times.logs, times.ops, spread, whole_run=times.stands_for_all)
    last = len(times.runs) - 1
    if found.whole_run:
        return [times.whole_run_change(last, found.whole_run)]
    return times.changes(found.rows, np.full(len(found.rows), last), (times.logs[:, -1] - found.usual)[found.rows])


def detect(history: History, known: Sequence[Change]) -> list[Change]:
    steps_of: dict[int | None, list[Change]] = defaultdict(list)
    for change in known:
        if change.kind == "time":
            column = -1 if change.case is None else history.column_of[change.case]
            if change.is_open and column >= 0 and history.has_new_inputs[column]:
                change.outcome = "superseded"
            steps_of[change.case].append(change)
    if not history.head.is_timed or not can_step(sum(run.is_timed for run in history.runs)):
        return []

    times = _Times(history, known)
    owed = {case: step.size for case, steps in steps_of.items() for step in steps if step.is_open}
    found = []
    settled = max(times.whole_run_steps, default=0)
    if times.stands_for_all and (whole := whole_run_step(times.logs, times.ops, settled, owed.get(None, 0))):
        found.append(times.whole_run_change(*whole))
        times.take_out(found[0])
    owed_by_case = np.zeros(len(history.cases.ops), np.float32)
    for case, size in owed.items():
        if case is not None:
            owed_by_case[case] = size
    steps = case_steps(times.logs, times.ops, times.settled, owed_by_case[history.ids], whole_run=times.stands_for_all)
    # No two cases take the whole run's step quite alike.
    near = np.abs(steps.run[:, None] - np.array(times.whole_run_steps, int)) <= _BLUR
    steps = Steps(*(field[~near.any(axis=1) | (np.abs(steps.size) > BEYOND_DRIFT)] for field in steps))
    own = times.changes(steps.rows, steps.run, steps.size)
    _gather(times, own, steps.sure.tolist(), known)
    for change in (*found, *own):
        if not change.worse:
            _repay(steps_of[change.case], change)
    return [*found, *own]


def _repay(earlier: Sequence[Change], speedup: Change) -> None:
    """Close the regressions among a series' `earlier` steps that `speedup` makes good."""
    left = speedup.size
    for step in reversed(earlier):
        left += step.size
        enough = max(SMALLEST / 2, min((1 - UNDONE) * step.size, _STILL_SLOW))
        if step.is_open and (left <= enough or float(speedup.after or 0) <= float(step.before or 0)):
            step.outcome = "fixed"


def _gather(times: _Times, found: list[Change], sure: list[bool], known: Sequence[Change]) -> None:
    """Let a step whose run is uncertain join the steps that lie beside it, unless its own run has some."""
    anchors = Counter(
        (change.worse, times.place[run])
        for change in known
        if change.kind == "time" and (run := change.run if change.together is None else change.together) in times.place
    )
    anchors.update((change.worse, times.place[change.run]) for change, exact in zip(found, sure, strict=True) if exact)
    votes = Counter((change.worse, change.run) for change in found)
    unsure = [change for change, exact in zip(found, sure, strict=True) if not exact]
    for change in sorted(unsure, key=lambda change: -votes[change.worse, change.run]):
        own = times.place[change.run]
        nearby = [own] if anchors[change.worse, own] else range(own - _BLUR, own + _BLUR + 1)
        place = max(nearby, key=lambda at: (anchors[change.worse, at], at == own))
        anchors[change.worse, place] += 1
        change.together = None if place == own else times.runs[place].key
