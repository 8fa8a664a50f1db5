"""Numbers, times and names as the pages write them."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import orjson

from opboard import wording
from opboard.dtypes import DTYPES
from opboard.models import FAILURES

ABSENT = "–"
MEASURE_NAMES = {
    "budget_used": "Share of allowed error",
    "max_ulp_error": "Error in ULP",
    "max_rel_error": "Relative error",
    "max_abs_error": "Absolute error",
}
_COMMON_FIRST = tuple(dict.fromkeys(("float32", "bfloat16", "float16", *DTYPES)))
_SHORTER = {"bfloat": "bf", "float8_": "", "float": "f", "complex": "c", "quint": "qu", "qint": "qi"}
_SHORTER |= {"uint": "u", "int": "i"}


def number(value: float | None) -> str:
    """Three significant digits."""
    if value is None:
        return ABSENT
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "∞"
    if 999.5 <= value < 1e6:
        return f"{value:,.0f}"
    return re.sub(r"(?:\.00)?e\+?(-?)0*", r"e\1", f"{value:.2e}" if 0 < value < 1e-3 else f"{value:.3g}")


def share(value: float | None) -> str:
    """Of the allowed error: a percentage within it, a multiple beyond."""
    if value is None or value == 0 or math.isnan(value):
        return number(value)
    if value > 1:
        return f"{number(max(value, 1.01))}×" if math.isfinite(value) else "∞"
    return f"{value:.0%}" if value >= 0.01 else "<1%"


def measure(value: float | None, name: str | None) -> str:
    if name in ("times_ns", "time_ns"):
        return duration(value)
    return share(value) if name == "budget_used" else number(value)


def duration(nanoseconds: float | None) -> str:
    return ABSENT if nanoseconds is None or not math.isfinite(nanoseconds) else wording.duration(nanoseconds)


def rate(part: int, whole: int) -> str:
    """Rounded down, so that only all is 100%."""
    if not whole:
        return ABSENT
    return "100%" if part == whole else f"{part * 1000 // whole / 10:.1f}%"


def failing(counts: Mapping[Any, int]) -> int:
    return sum(counts[status] for status in FAILURES)


def is_partial(run: Mapping[str, Any]) -> bool:
    """Whether a run may lack results: it has not ended, or it ended short of its plan."""
    return run["state"] in ("open", "abandoned") or sum(run["counts"].values()) < (run["planned"] or 0)


def count(amount: int, noun: str = "", plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or (noun and f'{noun}s')}".rstrip()


def age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if abs(seconds) >= size:
            amount = count(int(abs(seconds) // size), unit)
            return f"{amount} ago" if seconds > 0 else f"in {amount}"
    return "just now"


def moment(value: datetime) -> str:
    return f"{value:%Y-%m-%d %H:%M} UTC"


def revision(name: str) -> str:
    return name[:8] if re.fullmatch(r"[0-9a-f]{12,}", name) else name


def text(value: Any) -> str:
    """Any JSON value, on one line."""
    if isinstance(value, list):
        return f"[{', '.join(map(text, value))}]"
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def some(names: Iterable[str], most: int = 3) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= most + 1:
        return ", ".join(distinct)
    return f"{', '.join(distinct[:most])} and {len(distinct) - most:,} more"


def short_dtype(name: str) -> str:
    prefix = next((prefix for prefix in _SHORTER if name in DTYPES and name.startswith(prefix)), None)
    return (
        name
        if prefix is None
        else (_SHORTER[prefix] + name.removeprefix(prefix)).replace("fnuz", "z").replace("fn", "")
    )


def dtype_order(name: str) -> tuple[int, str]:
    return (_COMMON_FIRST.index(name) if name in _COMMON_FIRST else len(_COMMON_FIRST)), name


def fastest(result: Any) -> float | None:
    time: float | None = min(filter(None, result.get("times_ns") or ()), default=None)
    return time
