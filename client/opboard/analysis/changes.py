"""A change in one series, for the worse or for the better."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Literal

from opboard.analysis.history import Cases
from opboard.gate_report import KINDS, Finding, Kind, Value
from opboard.models import FAILURES

Excuse = Literal["flaky", "removed"]
Outcome = Literal["fixed", "superseded"]


@dataclass(slots=True, eq=False)
class Change:
    kind: Kind
    case: int | None  # None: the whole run
    run: int  # the key of the first run that shows it
    last_good: int | None  # and of the last that does not
    before: Value
    after: Value
    worse: bool = True
    measure: str | None = None  # the field of a result that `before` and `after` come from
    size: float = 0.0  # of a step in time: the logarithm of its ratio, without the machine's own move
    excuse: Excuse | None = None
    together: int | None = None  # the run that its cause is blamed on, where that is not `run`
    outcome: Outcome | None = None  # how a regression ended
    key: int | None = None  # in a database

    @property
    def is_open(self) -> bool:
        return self.worse and self.outcome is None


def rounded(value: float, digits: int = 7) -> float:
    """Without the digits that storing it in 32 bits made up."""
    return float(f"{value:.{digits}g}")


def worst_first(changes: Iterable[Change]) -> list[Change]:
    def rank(change: Change) -> tuple[bool, int, float]:
        if change.kind in ("status", "missing"):
            size = float(change.after in FAILURES)
        else:
            low, high = sorted((float(change.before or 0), float(change.after or 0)))
            size = high / low if low else inf
        return not change.worse, KINDS.index(change.kind), -size

    return sorted(changes, key=rank)


def as_finding(change: Change, cases: Cases) -> Finding:
    op, dtype, case = (None, None, None) if change.case is None else cases.keys[change.case]
    return {
        "kind": change.kind,
        "op": op,
        "dtype": dtype,
        "case": case,
        "before": change.before,
        "after": change.after,
        "measure": change.measure,
    }
