"""Runs side by side: what every judgement of a run starts from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from opboard.analysis.columns import STATUS_CODES, Columns
from opboard.analysis.snapshot import Snapshot
from opboard.models import FAILURES, Result, Selection
from opboard.selection import selects_op
from opboard.timing.robust import Flags, Indices

RECENT_RUNS = 20  # read for statuses and errors
MOST_SELECTIONS = 100  # whose last runs are read besides
TIMED_RUNS = 40  # read for times

PASS = STATUS_CODES["pass"]
ABSENT = len(STATUS_CODES)
IS_FAILURE = np.array([status in FAILURES for status in STATUS_CODES] + [False])

CaseKey = tuple[str, str, str]  # op, dtype, case


@dataclass(frozen=True)
class Cases:
    """What case ids stand for."""

    keys: Sequence[CaseKey]
    ops: Indices  # a number for each operator

    @classmethod
    def of(cls, keys: Iterable[CaseKey]) -> Self:
        listed = list(keys)
        numbers: dict[str, int] = {}
        return cls(listed, np.array([numbers.setdefault(key[0], len(numbers)) for key in listed], np.int32))


@dataclass(frozen=True)
class Run:
    key: int  # how a change refers to it
    id: str
    info: Mapping[str, Any]  # the fields of RunInfo
    snapshot: Snapshot

    @property
    def selection(self) -> Selection | None:
        """None for a run of the whole suite."""
        chosen = self.info.get("selection")
        return chosen if chosen and any(chosen.values()) else None

    @property
    def environment(self) -> Mapping[str, Any]:
        return self.info.get("environment") or {}

    @cached_property
    def is_timed(self) -> bool:
        return bool((self.snapshot.time_ns > 0).any())


def runs_of(*runs: tuple[str, Mapping[str, Any], Iterable[Result]]) -> tuple[Cases, list[Run]]:
    """Runs that no server has numbered, from each one's id, description and results. A case's first result stands."""
    ids: dict[CaseKey, int] = {}
    made = []
    for key, (run_id, info, results) in enumerate(runs):
        by_id: dict[int, Result] = {}
        for result in results:
            by_id.setdefault(ids.setdefault((result["op"], result["dtype"], result["case"]), len(ids)), result)
        made.append(Run(key, run_id, info, Snapshot.of(list(by_id), Columns.of(list(by_id.values())))))
    return Cases.of(ids), made


def last_words(earlier: Sequence[Run]) -> list[Run]:
    """Those of a series' runs that are read for statuses and errors.

    They are the recent ones, the last of the whole suite, and the last of each selection since then.
    """
    whole = [place for place, run in enumerate(earlier) if not run.selection][-1:]
    since = range(whole[0] + 1 if whole else 0, len(earlier))
    partial = sorted({repr(earlier[place].selection): place for place in since}.values())[-MOST_SELECTIONS:]
    return [earlier[place] for place in sorted({*whole, *partial, *range(len(earlier))[-RECENT_RUNS:]})]


class History:
    """A run, the head, after the runs that came before it. Its arrays have a column for each of `ids`."""

    def __init__(self, earlier: Sequence[Run], head: Run, cases: Cases) -> None:
        self.head = head
        self.cases = cases
        self.recent = [*last_words(earlier), head]
        timed = [run for run in earlier if run.is_timed][-(TIMED_RUNS - 1) :]
        keys = {run.key for run in (*self.recent, *timed)}
        self.runs = [*(run for run in earlier if run.key in keys), head]
        self.place = {run.key: index for index, run in enumerate(self.runs)}
        seen = np.zeros(len(cases.ops), bool)
        for run in self.runs:
            seen[run.snapshot.ids] = True
        self.ids = np.flatnonzero(seen)
        self.column_of = np.where(seen, np.cumsum(seen) - 1, -1)  # by case id
        self.status = self.table("status", self.runs, ABSENT)

    def table(self, name: str, runs: Sequence[Run], absent: float = np.nan) -> NDArray[Any]:
        """One column of the snapshots, with a row for each of `runs`."""
        table = np.full((len(runs), len(self.ids)), absent, getattr(self.head.snapshot, name).dtype)
        for row, run in zip(table, runs, strict=True):
            has_all = len(run.snapshot) == len(self.ids)
            row[slice(None) if has_all else self.column_of[run.snapshot.ids]] = getattr(run.snapshot, name)
        return table

    def key_of(self, column: int) -> CaseKey:
        return self.cases.keys[int(self.ids[column])]

    @cached_property
    def last_seen(self) -> Indices:
        """The place of the last run before the head that had each case; -1 without one."""
        return last_where(self.status[:-1] != ABSENT)

    @cached_property
    def previous(self) -> NDArray[np.uint8]:
        """Each case's last status before the head."""
        return np.where(self.last_seen < 0, ABSENT, self.status[self.last_seen, np.arange(len(self.ids))])

    @cached_property
    def standing(self) -> Flags:
        """The cases that the suite had just before the head, as far as partial runs let one tell."""
        whole = [index for index, run in enumerate(self.runs[:-1]) if not run.selection]
        standing = self.last_seen >= (whole[-1] if whole else 0)
        for place in range(whole[-1] + 1 if whole else 0, len(self.runs) - 1):
            gone = standing & (self.last_seen < place) & (self.status[-1] == ABSENT)
            standing &= ~self.selected(self.runs[place], gone)
        return standing

    def selected(self, run: Run, among: Flags) -> Flags:
        """The cases `among` these that `run` set out to cover."""
        columns, selection = np.flatnonzero(among), run.selection
        if not selection:
            return among
        ops, first = np.unique(self.cases.ops[self.ids[columns]], return_index=True)
        chosen = ops[np.array([selects_op(selection, self.key_of(column)[0]) for column in columns[first]], bool)]
        columns = columns[np.isin(self.cases.ops[self.ids[columns]], chosen)]
        dtypes, names = set(selection.get("dtype") or ()), set(selection.get("case") or ())
        keys = map(self.cases.keys.__getitem__, self.ids[columns].tolist())
        selected = np.zeros_like(among)
        selected[columns] = [(not dtypes or key[1] in dtypes) and (not names or key[2] in names) for key in keys]
        return selected

    @cached_property
    def comparable(self) -> Flags:
        """Which results passed on the inputs that the head has. Only they have an error or a time to go by."""
        inputs = self.table("inputs", self.runs, 0)
        same = (inputs == inputs[-1]) | (inputs == 0) | (inputs[-1] == 0)
        comparable: Flags = same & (self.status == PASS)
        return comparable

    @cached_property
    def has_new_inputs(self) -> Flags:
        """The cases that pass on other inputs than when they last passed."""
        passed = last_where(self.status[:-1] == PASS)
        same: Flags = self.comparable[passed, np.arange(len(self.ids))]
        passes: Flags = self.status[-1] == PASS
        return passes & (passed >= 0) & ~same


def last_where(flags: Flags) -> Indices:
    """For each column, the last row that is true; -1 without one."""
    rows = np.arange(1, len(flags) + 1, dtype=np.int16)[:, None]
    last: Indices = (flags * rows).max(axis=0, initial=0) - 1
    return last
