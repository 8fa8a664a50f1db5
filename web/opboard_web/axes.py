"""A logarithmic axis that has room for zero and infinity."""

import math
from collections.abc import Callable, Iterable
from typing import Any

_TICKS = 6


class LogAxis:
    """Positions are logarithms, on what Plotly takes for a linear axis. Zero and infinity get a band at each end."""

    def __init__(
        self, values: Iterable[float], label: Callable[[float], str], including: float = 0, ceiling: float = math.inf
    ) -> None:
        """A value from `ceiling` on is drawn with infinity."""
        given = list(values)
        values = [value if value < ceiling else math.inf for value in given]
        self._ceiling = ceiling
        self._top = f"≥ {label(ceiling)}" if any(ceiling <= value < math.inf for value in given) else "∞, NaN"
        logs = [math.log10(value) for value in (*values, including) if 0 < value < math.inf] or [0.0]
        self._label = label
        # Never so narrow that noise looks like news.
        slack = max(0.0, 0.6 - (max(logs) - min(logs))) / 2
        self._low, self._high = min(logs) - slack, max(logs) + slack
        self._band = (self._high - self._low) / 8
        self._has_zero = 0 in values
        self._has_infinity = not all(map(math.isfinite, values))

    def position(self, value: float) -> float:
        if value == 0:
            return round(self._low - 1.2 * self._band, 4)
        return round(math.log10(value) if value < self._ceiling else self._high + 1.2 * self._band, 4)

    def layout(self, title: str = "") -> dict[str, Any]:
        ticks = [(math.log10(value), self._label(value)) for value in self._ticks()]
        ticks += [(self.position(0), "exact")] * self._has_zero
        ticks += [(self.position(math.inf), self._top)] * self._has_infinity
        bottom, top = (self._band * (1.8 if band else 0.6) for band in (self._has_zero, self._has_infinity))
        return {
            "title": {"text": title},
            "range": [self._low - bottom, self._high + top],
            "tickvals": [position for position, _ in ticks],
            "ticktext": [text for _, text in ticks],
        }

    def bands(self, axis: str = "y") -> list[dict[str, Any]]:
        across = "x" if axis == "y" else "y"
        return [
            {
                "type": "rect",
                f"{across}ref": "paper",
                f"{across}0": 0,
                f"{across}1": 1,
                f"{axis}0": self.position(value) - 0.6 * self._band,
                f"{axis}1": self.position(value) + 0.6 * self._band,
                "fillcolor": "--sunken",
                "line": {"width": 0},
                "layer": "below",
            }
            for value, present in ((0, self._has_zero), (math.inf, self._has_infinity))
            if present
        ]

    def _ticks(self) -> list[float]:
        span = self._high - self._low
        multiples = (1, 1.5, 2, 3, 5, 7) if span < 1 else (1, 2, 5) if span < 2.5 else (1,)
        step = math.ceil(span / _TICKS)
        powers = (p for p in range(math.floor(self._low), math.ceil(self._high) + 1) if p % step == 0 and abs(p) < 308)
        low, high = self._low - self._band / 2, self._high + self._band / 2
        return [m * 10.0**power for power in powers for m in multiples if low <= math.log10(m) + power <= high]
