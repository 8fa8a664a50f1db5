"""Whether a run is worse than its base."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opboard.analysis import accuracy, status, times
from opboard.analysis.causes import commits_link, describe, environment_changes
from opboard.analysis.changes import Change, as_finding, worst_first
from opboard.analysis.columns import STATUS_CODES
from opboard.analysis.history import ABSENT, IS_FAILURE, PASS, History
from opboard.gate_report import GateReport, decide
from opboard.models import FAILURES
from opboard.timing.robust import median, only

_UNJUDGED = [STATUS_CODES["skip"], STATUS_CODES["unsupported"]]
_WORTH_A_NOTE = 1.15
_AS_BAD = {"accuracy": accuracy.DOUBLE, "time": 1.25}  # up to this factor beyond a triaged regression is the same one


class Triaged(NamedTuple):
    """An open regression that someone has muted, acknowledged or accepted."""

    change: Change
    state: str
    in_base: bool


def incomplete(run_id: str, info: Mapping[str, Any], why: str) -> GateReport:
    return {
        "verdict": "incomplete",
        "summary": why,
        "run": run_id,
        "backend": info["backend"],
        "revision": info["revision"],
        "base": None,
        "base_revision": None,
        "compared": 0,
        "findings": [],
        "excused": [],
        "shared": None,
        "notes": [],
        "commits": None,
        "environment": [],
    }


def judge(history: History, known: Sequence[Change] = (), triaged: Iterable[Triaged] = ()) -> GateReport:
    """The head of `history` against the run before it, its base. Earlier runs tell what is flaky and what is noise."""
    head, base = history.head, history.runs[-2]
    now = history.status[-1]
    before = np.where(history.standing, history.previous, ABSENT)
    report = incomplete(head.id, head.info, "")
    report["base"], report["base_revision"] = base.id, base.info["revision"]
    report["commits"] = commits_link(head.environment, base.info["revision"], head.info["revision"])
    report["environment"] = environment_changes(base.environment, head.environment)
    report["compared"] = int(((now != ABSENT) & (before != ABSENT)).sum())
    if not len(head.snapshot):
        report["summary"] = "the run is empty: run it again, and see that its results arrive"
        return report
    if not report["compared"]:
        report["summary"] = f"no case in common with the base {base.id}: give a --base that ran the same cases"
        return report

    broken = ((before == PASS) & (now != PASS) & (now != ABSENT)) | (IS_FAILURE[now] & ~IS_FAILURE[before])
    changes = status.transitions(history, broken)
    for change in changes:
        if before[history.column_of[change.case]] == ABSENT:
            change.before = None
    changes += status.vanished(history) + accuracy.drifts(history, known)
    slowdowns = times.slowdowns(history, known) if head.info["hardware"] == base.info["hardware"] else []
    changes += slowdowns
    if not slowdowns and (note := _note_on_times(history)):
        report["notes"].append(note)

    is_flaky = status.flaky(history.status[:-1])
    triage_of = defaultdict(list)
    for item in triaged:
        triage_of[item.change.kind, item.change.case].append(item)
    blocking = []
    for change in worst_first(change for change in changes if change.worse):
        finding = as_finding(change, history.cases)
        if change.excuse == "removed":
            finding["why"] = "removed with another torch"
        elif change.kind == "status" and change.before and is_flaky[history.column_of[change.case]]:
            finding["why"] = "flaky"
        elif covering := [item for item in triage_of.get((change.kind, change.case), ()) if _covers(item, change)]:
            finding["why"] = covering[0].state
        else:
            blocking.append(change)
        report["excused" if "why" in finding else "findings"].append(finding)
    for change in status.transitions(history, IS_FAILURE[now] & IS_FAILURE[before]):
        report["excused"].append({**as_finding(change, history.cases), "why": "known failure"})
    if blocking:
        report["shared"] = describe([change.case for change in blocking], head.snapshot, history.cases.keys)

    planned = head.info.get("planned") or 0
    if len(head.snapshot) < planned:
        report["summary"] = f"the run has {len(head.snapshot):,} of its {planned:,} results: run it again"
    elif not blocking and np.isin(head.snapshot.status, _UNJUDGED).all():
        report["summary"] = "every case was skipped or unsupported, so nothing was judged: see their messages"
    else:
        decide(report)
    return report


def _note_on_times(history: History) -> str | None:
    """What a reader should know before taking silence for equal speed."""
    base, head = history.runs[-2:]
    if head.is_timed and head.info["hardware"] != base.info["hardware"]:
        return "Times were not compared: the base ran on other hardware."
    if base.is_timed and not head.is_timed:
        return "Times were not compared: this run has none."
    before, now = history.table("time_ns", [base, head])
    ratio = median(only(now / before, history.comparable[-2] & history.comparable[-1]))
    if ratio >= _WORTH_A_NOTE:
        return f"Most cases take {ratio:.2f}× as long as in the base, which the machine's own drift can explain."
    return None


def _covers(triaged: Triaged, found: Change) -> bool:
    """A muted series is silent. Otherwise only the regression itself is excused, and not a further one."""
    old = triaged.change
    if triaged.state == "muted":
        return True
    if triaged.in_base:
        return False
    if found.kind in _AS_BAD:
        return old.measure == found.measure and float(found.after or 0) < _AS_BAD[found.kind] * float(old.after or 0)
    return found.after == old.after or old.after in FAILURES
