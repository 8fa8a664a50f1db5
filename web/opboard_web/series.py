"""What a case's results say when they are laid side by side, over time or over backends."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

from opboard.models import FAILURES
from opboard_web.formats import MEASURE_NAMES

Point = Mapping[str, Any]


@dataclass(frozen=True)
class Stretch:
    """Consecutive runs in which nothing changed."""

    change: str | None  # what set it apart from the stretch before
    measure: str | None  # the error that changed, if one did
    points: list[Point]


def stretches(points: Iterable[Point]) -> list[Stretch]:
    """A series collapsed to its transitions, the latest first."""
    found: list[Stretch] = []
    for point in points:
        change, measure = _change(found[-1].points[0], point) if found else (None, None)
        if change or not found:
            found.append(Stretch(change, measure, []))
        found[-1].points.append(point)
    return found[::-1]


def _change(before: Point, after: Point) -> tuple[str | None, str | None]:
    if before["status"] != after["status"]:
        return f"Was {before['status']}", None
    if after["status"] in FAILURES:
        return None, None  # "failing since" must reach back to the first failure
    digests = before.get("input_digest"), after.get("input_digest")
    if all(digests) and digests[0] != digests[1]:
        return "New inputs", None
    for name, title in MEASURE_NAMES.items():
        old, new = before.get(name), after.get(name)
        if old is not None and new is not None and old != new and max(old, new) >= 2 * min(old, new):
            return f"{title} {'grew' if new > old else 'fell'}", name
    return ("Time grew", "time_ns") if "time" in after["regressions"] else (None, None)


def usual_measure(points: Sequence[Point]) -> str:
    """The most telling error that these results have."""
    return next((name for name in MEASURE_NAMES if any(name in point for point in points)), "budget_used")


def agreement(points: Iterable[Point]) -> dict[tuple[int, int], list[int]]:
    """For each pair of slots: the cases with the same output bits, and those that both computed from one input."""
    outputs = defaultdict(list)
    for point in points:
        if point.get("output_digest") and point["status"] in ("pass", "fail"):
            outputs[point["dtype"], point["case"], point.get("input_digest")].append(point)
    tally: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0])
    for found in outputs.values():
        for one, other in permutations(found, 2):
            pair = tally[one["slot"], other["slot"]]
            pair[0] += one["output_digest"] == other["output_digest"]
            pair[1] += 1
    return dict(tally)
