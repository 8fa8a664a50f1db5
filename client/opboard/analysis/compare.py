"""What differs between any two runs: of two revisions, backends or kinds of hardware."""

from dataclasses import dataclass
from math import log

import numpy as np

from opboard.analysis import accuracy, status, times
from opboard.analysis.causes import commits_link, environment_changes
from opboard.analysis.changes import Change, as_finding, rounded, worst_first
from opboard.analysis.columns import STATUS_CODES
from opboard.analysis.history import ABSENT, IS_FAILURE, PASS, Cases, History, Run
from opboard.analysis.snapshot import SPREAD_UNIT
from opboard.answers import Difference
from opboard.gate_report import EnvironmentChange
from opboard.timing.robust import Indices, Logs

_CLEARLY = log(1.4)  # two runs of unchanged code on one machine can lie this far apart


@dataclass(frozen=True)
class Comparison:
    cases: Cases
    changes: list[Change]  # worst first
    common: int  # cases that both runs have
    time_ratio: float | None  # head over base: the geometric mean over the cases that pass in both on the same inputs
    commits: str | None
    environment: list[EnvironmentChange]
    # For plots: those cases' ids, and for each measure a row for the base and one for the head.
    ids: Indices
    pairs: dict[str, Logs]

    def differences(self, part: slice = slice(None)) -> list[Difference]:
        return [{**as_finding(change, self.cases), "worse": change.worse} for change in self.changes[part]]


def compare(base: Run, head: Run, cases: Cases) -> Comparison:
    history, reverse = History([base], head, cases), History([head], base, cases)
    before, now = history.status
    both = (before != ABSENT) & (now != ABSENT)
    differs = (both & (before != now)) | history.selected(base, (before == ABSENT) & (now != ABSENT))
    # Only a right answer is better. A failure that is now skipped has not gone away.
    is_right = (now == PASS) | ((now == STATUS_CODES["fallback"]) & (before != PASS))
    worse = np.where(both, ~is_right, IS_FAILURE[now])
    changes = status.transitions(history, differs & worse) + status.transitions(history, differs & ~worse, worse=False)
    changes += status.vanished(history) + accuracy.drifts(history, ())

    alike = history.comparable.all(axis=0)
    measures = ("time_ns", "max_abs_error", "max_ulp_error", "budget_used")
    pairs = {name: history.table(name, history.runs)[:, alike] for name in measures}
    ratios = np.log(pairs["time_ns"][1] / pairs["time_ns"][0])
    if all(base.info[field] == head.info[field] for field in ("backend", "hardware")):
        changes += times.slowdowns(history, ())
        for change in times.slowdowns(reverse, ()):
            change.before, change.after, change.worse = change.after, change.before, False
            changes.append(change)
    else:
        # Between two backends or machines, what all cases share is no drift but the very question.
        spread = history.table("spread", history.runs, 0).max(axis=0)[alike] * SPREAD_UNIT
        clear = np.abs(ratios) >= np.maximum(_CLEARLY, 2 * spread)
        ids = history.ids[alike][clear].tolist()
        for case, old, new in zip(ids, *pairs["time_ns"][:, clear].tolist(), strict=True):
            changes.append(Change("time", case, head.key, base.key, rounded(old), rounded(new), new > old, "times_ns"))

    ratios = ratios[~np.isnan(ratios)]
    return Comparison(
        cases,
        worst_first(changes),
        common=int(both.sum()),
        time_ratio=rounded(np.exp(ratios.mean()), 5) if len(ratios) else None,
        commits=commits_link(head.environment, base.info["revision"], head.info["revision"]),
        environment=environment_changes(base.environment, head.environment),
        ids=history.ids[alike],
        pairs=pairs,
    )
