"""The gate's answer as it travels. Nothing here imports NumPy, so that a CI job reads it quickly."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, NotRequired, get_args

from typing_extensions import TypedDict

from opboard.errors import BadInput
from opboard.wording import duration

Kind = Literal["status", "missing", "accuracy", "time"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Verdict = Literal["pass", "fail", "incomplete"]
Value = str | float | None  # a status, an error or nanoseconds; None where the case is absent

MOST_SHOWN = 30  # findings in a summary
_WORDS = {
    "status": ("not passing", "passing again"),
    "missing": ("missing", "back"),
    "accuracy": ("less accurate", "more accurate"),
    "time": ("slower", "faster"),
}


class Finding(TypedDict):
    """A difference in one case. Its `op`, `dtype` and `case` are null where it is the whole run's."""

    kind: Kind
    op: str | None
    dtype: str | None
    case: str | None
    before: Value
    after: Value
    measure: str | None
    why: NotRequired[str]  # it does not block
    message: NotRequired[str]


class EnvironmentChange(TypedDict):
    key: str
    before: Any
    after: Any


class GateReport(TypedDict):
    verdict: Verdict
    summary: str
    run: str
    backend: str
    revision: str
    base: str | None
    base_revision: str | None
    compared: int  # cases that both runs have
    findings: list[Finding]  # what blocks, worst first
    excused: list[Finding]
    shared: str | None  # what the findings have in common
    notes: list[str]
    commits: str | None
    environment: list[EnvironmentChange]


def tally(counts: Mapping[Kind, int], *, worse: bool = True) -> str:
    """Such as "3 missing, 1 slower"."""
    return ", ".join(f"{counts[kind]:,} {_WORDS[kind][not worse]}" for kind in KINDS if counts.get(kind))


def add_messages(report: GateReport, results_of: Callable[[list[Any]], Iterable[Mapping[str, Any]]]) -> None:
    """Give the first findings of a status their results' messages. `results_of` takes (op, dtype, case) keys."""
    findings = [finding for finding in report["findings"][:MOST_SHOWN] if finding["kind"] == "status"]
    by_key = {(finding["op"], finding["dtype"], finding["case"]): finding for finding in findings}
    for result in results_of(list(by_key)) if by_key else ():
        if result.get("message"):
            by_key[result["op"], result["dtype"], result["case"]]["message"] = result["message"]


def decide(report: GateReport) -> None:
    """Give a report whose runs could be compared its verdict."""
    findings = report["findings"]
    report["verdict"] = "fail" if findings else "pass"
    if not findings:
        report["shared"] = None
    said = "nothing got worse" if not report["excused"] else "nothing blocks"
    said = tally(Counter(finding["kind"] for finding in findings)) or said
    report["summary"] = f"{said} (cases in common with the base: {report['compared']:,})"


def parse_allowances(allowed: Iterable[str]) -> list[tuple[str, str]]:
    """`KIND` or `KIND:GLOB`, as a kind and a glob for operators."""
    pairs = [(kind, glob or "*") for kind, _, glob in (text.partition(":") for text in allowed)]
    for kind, _ in pairs:
        if kind not in KINDS:
            raise BadInput(f"--allow {kind!r}: write KIND or KIND:OP, where KIND is one of {', '.join(KINDS)}")
    return pairs


def allow(report: GateReport, allowances: Sequence[tuple[str, str]]) -> None:
    """Excuse what a change does on purpose."""
    if report["verdict"] != "fail" or not allowances:
        return
    blocking = []
    for finding in report["findings"]:
        if any(kind == finding["kind"] and fnmatchcase(finding["op"] or "", glob) for kind, glob in allowances):
            report["excused"].append({**finding, "why": "allowed"})
            report["shared"] = None
        else:
            blocking.append(finding)
    report["findings"] = blocking
    decide(report)


def short(revision: str) -> str:
    return revision[:10] if re.fullmatch("[0-9a-f]{40,64}", revision) else revision


def case_name(finding: Finding) -> str:
    return "the whole run" if finding["op"] is None else f"{finding['op']} {finding['dtype']} {finding['case']}"


def difference(finding: Finding) -> str:
    """Such as "pass → fail" or "10.4 µs → 21 µs (2.02×)"."""
    before, after = finding["before"], finding["after"]
    if finding["kind"] in ("status", "missing"):
        return f"{before or 'new'} → {after or 'missing'}"
    old, new = float(before or 0), float(after or 0)
    ratio = f" ({float(f'{new / old:.3g}'):,g}×)" if old and new else ""
    if finding["kind"] == "time":
        return f"{duration(old)} → {duration(new)}{ratio}"
    return f"{finding['measure']} {f'{old:.3g}' if old else 'exact'} → {f'{new:.3g}' if new else 'exact'}{ratio}"
