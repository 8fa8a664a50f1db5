"""How far numbers lie from the expected ones: absolute, relative, and in units in the last place (ULP)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Format(NamedTuple):
    """A floating-point format."""

    eps: float  # the spacing just above 1
    tiny: float  # the smallest normal number
    max: float


_FLOAT16 = Format(2.0**-10, 2.0**-14, 65504.0)
_FLOAT32 = Format(2.0**-23, 2.0**-126, float(np.finfo(np.float32).max))
_FLOAT64 = Format(2.0**-52, 2.0**-1022, float(np.finfo(np.float64).max))
FORMATS = {
    "float64": _FLOAT64,
    "float32": _FLOAT32,
    "float16": _FLOAT16,
    "bfloat16": Format(2.0**-7, 2.0**-126, (2 - 2.0**-7) * 2.0**127),
    "float8_e4m3fn": Format(2.0**-3, 2.0**-6, 448.0),
    "float8_e4m3fnuz": Format(2.0**-3, 2.0**-7, 240.0),
    "float8_e5m2": Format(2.0**-2, 2.0**-14, 57344.0),
    "float8_e5m2fnuz": Format(2.0**-2, 2.0**-15, 57344.0),
    "complex128": _FLOAT64,
    "complex64": _FLOAT32,
    "complex32": _FLOAT16,
}


class Errors(NamedTuple):
    """The largest of each kind of error, by the names of a result's fields."""

    max_abs_error: float = 0.0
    max_rel_error: float = 0.0
    max_ulp_error: float = 0.0


def ulp(values: Floats, format: Format) -> Floats:
    """The spacing of `format` at each value: that of its largest numbers at infinity and NaN."""
    magnitude = np.fmax(np.fmin(np.abs(values), format.max), format.tiny)
    power_of_two: Floats = (magnitude.view(np.int64) & 0x7FF0_0000_0000_0000).view(np.float64)
    return power_of_two * format.eps


def distance(actual: Floats, expected: Floats) -> Floats:
    """|actual − expected|: zero where both are NaN or the same infinity, and infinite where only one is."""
    with np.errstate(all="ignore"):
        gap: Floats = np.abs(actual - expected)
    undefined = np.isnan(gap)
    if undefined.any():
        same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        gap = np.where(undefined, np.where(same, 0.0, np.inf), gap)
    return gap


def scaled_errors(gap: Floats, expected: Floats, format: Format | None) -> tuple[Floats, Floats]:
    """Each gap relative to what was expected, and in ULP. Without a format the numbers are integers, one ULP apart."""
    with np.errstate(all="ignore"):
        relative = gap / np.fmax(np.abs(expected), format.tiny if format else 1.0)
        return relative, gap / ulp(expected, format) if format else gap


def largest_errors(gap: Floats, expected: Floats, format: Format | None) -> Errors:
    """The errors of results that lie `gap` from `expected`."""
    worst = float(gap.max(initial=0.0))
    if worst in (0.0, np.inf):
        return Errors(worst, worst, worst)
    relative, in_ulp = scaled_errors(gap, expected, format)
    return Errors(worst, float(relative.max()), float(in_ulp.max()))
