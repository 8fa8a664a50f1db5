"""Results that did not pass, grouped by what went wrong."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from opboard.models import FAILURES
from opboard_web.filter import filter_text

# Quoted text, lists, and words with a digit in them.
_VARYING = re.compile(r"""'[^']*'|"[^"]*"|\[[^]]*]|\([-\d, ]*\)|-?\b[\w.]*\d[\w.+-]*""")
_SYMPTOMS = {"value": "Wrong values", "special": "Wrong NaNs, infinities or zeros", "mutation": "Inputs changed"}
_MOST_OPS_NAMED = 12
_WITHOUT_MESSAGE = "No message was given"


@dataclass(frozen=True)
class Group:
    status: str
    title: str
    results: list[Mapping[str, Any]]

    @property
    def filter(self) -> str:
        """One that finds these results, among few others."""
        ops = {result["op"] for result in self.results}
        by_op = [filter_text(op=op) for op in sorted(ops)] if len(ops) <= _MOST_OPS_NAMED else []
        return " ".join([filter_text(status=self.status), *by_op])


def first_line(result: Mapping[str, Any]) -> str:
    line: str = (result.get("message") or "").strip().partition("\n")[0]
    return line if len(line) <= 240 else f"{line[:239]}…"


def _symptom(result: Mapping[str, Any]) -> str | None:
    evidence = result.get("evidence") or {}
    property, draw = evidence.get("property"), evidence.get("draw")
    if not isinstance(property, str):
        return None
    symptom = _SYMPTOMS.get(property, f"Wrong {property[:80]}")
    return f"{symptom}, on the {draw[:80]} draw" if isinstance(draw, str) else symptom


def by_cause(results: Iterable[Mapping[str, Any]], order: tuple[str, ...]) -> list[Group]:
    """Failures first, the largest group first. Messages that differ only in numbers and names have one cause."""
    members = defaultdict(list)
    for result in results:
        cause = _symptom(result) or _VARYING.sub("#", first_line(result).replace(result["op"], "#"))
        members[result["status"], cause].append(result)
    groups = [
        Group(status, _symptom(found[0]) or first_line(found[0]) or _WITHOUT_MESSAGE, found)
        for (status, _), found in members.items()
    ]
    return sorted(
        groups, key=lambda group: (0 if group.status in FAILURES else order.index(group.status), -len(group.results))
    )
