"""One test's reports (setup, call, subtests, teardown) as one outcome."""

from dataclasses import dataclass, field
from typing import Any

import pytest

from opboard.importers.outcomes import Outcome, outcome, worst_of
from opboard.models import MEASURES, Status, clip

Reading = dict[str, Any]


@dataclass(slots=True)
class Progress:
    """What a test's reports have said so far."""

    parameters: str = ""
    retried: bool = False
    awaits_retry: bool = False
    verdicts: list[tuple[Status, str]] = field(default_factory=list)
    subtests: list[tuple[Status, str]] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)

    def add(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self.parameters = getattr(report, "opboard_parameters", self.parameters)
        self.readings += vars(report).pop("opboard_readings", ())  # pytest keeps its reports to the end
        if report.outcome not in ("passed", "failed", "skipped"):  # a rerun follows
            self.verdicts, self.subtests, self.readings = [], [], []
            self.retried = self.awaits_retry = True
        elif self.awaits_retry and report.when == "teardown":
            return
        elif report.when == "call" or not report.passed:
            self.awaits_retry = False
            (self.subtests if hasattr(report, "context") else self.verdicts).append(_verdict(report))

    def outcome(self) -> Outcome:
        some_subtest_ran = any(status != "skip" for status, _ in self.subtests)
        subtests = [each for each in self.subtests if each[0] != "skip" or not some_subtest_ran]
        own = self.verdicts or [("skip", "it did not run to its end")]
        found = outcome(*worst_of([*subtests, *own]))
        if self.retried:
            found.setdefault("message", "passed on a retry")
        if found["status"] != "skip":
            found |= _measured(self.readings, passed=found["status"] == "pass")
        return found


def _verdict(report: pytest.TestReport | pytest.CollectReport) -> tuple[Status, str]:
    if report.passed:
        return "pass", ""
    if hasattr(report, "wasxfail") and report.skipped:
        return "skip", f"expected failure: {report.wasxfail}".removesuffix(": ")
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple | list) else report.longreprtext
        return "skip", reason.removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    message = f"{crash.message}\n\n{report.longreprtext}" if crash else report.longreprtext
    if report.when in ("setup", "teardown", "collect"):
        return "error", f"in {report.when}: {message}"
    return "fail" if report.when == "call" else "crash", message  # xdist's report of a dead worker has no phase


def _measured(readings: list[Reading], passed: bool) -> Outcome:
    """In a test that passed, a comparison that did not match was meant not to. In one that failed, it is the cause."""
    counted = [reading for reading in readings if reading["matched"] == passed]
    if not counted:
        return {}
    found: Outcome = {"reference": "given"}
    for name in MEASURES:
        if values := [reading["errors"][name] for reading in counted if name in reading["errors"]]:
            found[name] = max(values)
    if passed and "budget_used" in found:
        found["budget_used"] = min(found["budget_used"], 1.0)  # the suite's own rounding had the last word
    tightest = max(counted, key=lambda reading: reading["errors"].get("budget_used", 0))
    found["evidence"] = {
        "comparisons": sum(reading["count"] for reading in readings),
        "rtol": tightest["rtol"],
        "atol": tightest["atol"],
        "asserted_at": clip(tightest["where"]),
    }
    return found
