"""What a report says about one test, and the errors that its failure states."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from opboard.models import MAX_MESSAGE, Status, clip

Outcome = dict[str, Any]  # a result's fields, less op, dtype and case
# Module and class, name, type parameter, value parameter, outcome. A plain tuple, as there may be millions.
Row = tuple[str, str, str, str, Outcome]

PASSED: Outcome = {"status": "pass"}
# What reports and people write for a status.
STATUS_WORDS: dict[str, Status] = {
    **dict.fromkeys(("pass", "passed", "ok", "success", "successful", "run", "completed"), "pass"),
    **dict.fromkeys(("fail", "failed", "failure"), "fail"),
    **dict.fromkeys(("error", "errored", "interrupted", "cancelled", "aborted"), "error"),
    **dict.fromkeys(("skip", "skipped", "disabled", "notrun", "suppressed", "ignored", "xfail"), "skip"),
    "crash": "crash",
    "timeout": "timeout",
    "unsupported": "unsupported",
    "fallback": "fallback",
}
_WORST_FIRST: tuple[Status, ...] = ("crash", "timeout", "fail", "error", "unsupported", "fallback", "skip", "pass")
LISTING = "this is a list of tests (--gtest_list_tests), and holds no results"
_EPOCH = re.compile(r"(?:1969-12-31|1970-01-01)T\d\d:[03]0:00(?:\.000|Z)")  # in any time zone

_NUMBER = r"[-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|nan\b|inf\b)"
# Every form holds "ifference", and a pattern that starts with plain text is searched for many times faster.
_STATED = re.compile(
    rf"""ifference(?:
        (?<=bsolute\ difference)(?:\ among\ violations)?:\ +({_NUMBER})   # torch, NumPy, pytest.approx
      | (?<=elative\ difference)(?:\ among\ violations)?:\ +({_NUMBER})
      | \ between\ [^\n]{{1,1000}}?\ is\ ({_NUMBER})(?:\(ind\))?,\ wh     # EXPECT_NEAR
      | (?<=greatest\ difference)\ was\ ({_NUMBER})                       # torch before 1.10
    )""",
    re.VERBOSE,
)
_ALMOST_EQUAL = re.compile(rf" within \S+ (?:places|delta) \(({_NUMBER}) difference\)")  # unittest


@dataclass(eq=False)
class Report:
    """What a file says beside its tests. A reader fills it in while it yields them."""

    tool: str = "junit"
    hardware: str | None = None
    has_tests: bool = False
    claims_failures: bool = False  # in its totals
    found_failure: bool = False
    was_interrupted: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def lacks(self) -> str | None:
        """Why its tests are not the whole story."""
        if self.claims_failures and not self.found_failure:
            return "its totals count failures, but none of its tests failed"
        return "its tests were interrupted" if self.was_interrupted else None


Batches = Iterator[list[Row]]


def outcome(status: Status, message: str) -> Outcome:
    found: Outcome = {"status": status}
    if message:
        found["message"] = message if len(message) <= MAX_MESSAGE and message.isascii() else clip(message)
        if status == "fail" or status == "error":
            found |= stated_errors(message)
    return found


def worst_of(verdicts: list[tuple[Status, str]]) -> tuple[Status, str]:
    """One test's verdicts as one, with all their messages."""
    if len(verdicts) == 1:
        return verdicts[0]
    status = min((status for status, _ in verdicts), key=_WORST_FIRST.index)
    return status, "\n\n".join(message for _, message in verdicts if message)


def stated_errors(text: str) -> dict[str, float]:
    """The largest absolute and relative differences that a failure's text states."""
    errors: dict[str, float] = {}
    stated = _STATED.findall(text) or [(number, "", "", "") for number in _ALMOST_EQUAL.findall(text)]
    for absolute, relative, near, greatest in stated:
        name = "max_rel_error" if relative else "max_abs_error"
        number = abs(float(absolute or relative or near or greatest))
        if math.isnan(number) or number >= errors.get(name, 0):
            errors[name] = number
    return errors


def split_node_id(node_id: str) -> tuple[str, str]:
    """A pytest test's module and class, and its name, as pytest's JUnit report spells them."""
    path, bracket, parameters = node_id.partition("[")
    file, *inner = path.split("::")
    *group, name = file.removesuffix(".py").replace("/", "."), *inner
    return ".".join(group), name + bracket + parameters


def marked(test: Mapping[str, Any]) -> list[tuple[Status, str]]:
    """The verdict in a test's `status` and `result`, unless they say that it ran. An unknown word is no pass."""
    result = test.get("result", "").strip().lower()
    for word in (test.get("status", "").strip().lower(), result):
        verdict = STATUS_WORDS.get(word, "skip") if word else "pass"
        if verdict != "pass":
            return [(verdict, "disabled" if result == "suppressed" else f"marked as {word}")]
    # When a global environment skips, googletest writes every test as completed, but with no time of starting.
    if result == "completed" and _EPOCH.fullmatch(test.get("timestamp", "")):
        return [("skip", "googletest never started it")]
    return []
