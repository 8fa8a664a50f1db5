"""The suite's tolerances that are far looser than its results need."""

from collections.abc import Iterator
from typing import Any

_FAR = 100
_USUAL = 1e-5  # the default tolerances of torch and NumPy for float32 and float64 are no looser
_SHOWN = 20


class Tolerances:
    def __init__(self) -> None:
        self._worst: dict[tuple[str, str, float, float], tuple[float, float]] = {}

    def add(self, readings: list[dict[str, Any]], passed: bool) -> None:
        for reading in readings:
            errors = reading["errors"]
            if "budget_used" in errors and (reading["matched"] or not passed):
                key = reading["where"], reading["dtype"], reading["rtol"], reading["atol"]
                used, error = self._worst.get(key, (0.0, 0.0))
                self._worst[key] = max(used, errors["budget_used"]), max(error, errors["max_abs_error"])

    def loose(self, show_all: bool) -> Iterator[str]:
        """Loosest first. Even exact results need room for a few roundings in their dtype."""
        if not self._worst:
            return
        from opboard.measures import FORMATS  # imports NumPy, which only a suite that compared something has

        found = []
        for (where, dtype, rtol, atol), (used, error) in self._worst.items():
            tolerance = max(rtol, atol)
            eps = FORMATS[dtype].eps if dtype in FORMATS else 0.0
            if used <= 1 / _FAR and tolerance > max(_USUAL, 32 * eps):
                need = (
                    f"{1 / used:,.0f}× what its largest error, {error:.2g}, needs" if used else "its results are exact"
                )
                found.append((used, -tolerance, f"  {where}  {dtype or 'number'}  rtol={rtol:g} atol={atol:g}: {need}"))
        if found:
            yield f"tolerances far looser than needed: {len(found)}"
            yield from (line for _, _, line in sorted(found)[: None if show_all else _SHOWN])
            if len(found) > _SHOWN and not show_all:
                yield f"  and {len(found) - _SHOWN} more, which -v shows"
