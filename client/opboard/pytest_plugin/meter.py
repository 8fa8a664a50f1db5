"""Measures overheard comparisons: their errors, and how much of their tolerance they used."""

import sys
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opboard.measures import FORMATS, Format, distance, scaled_errors
from opboard.pytest_plugin.progress import Reading
from opboard.pytest_plugin.taps import Comparison

_BLOCK = 2**15  # elements that fit in the processor's cache
_SMALL = 2**10
_MOST_WAITING = 128
Array = NDArray[Any]


class Check(NamedTuple):
    """The comparisons that are measured together."""

    where: str
    dtype: str  # empty for Python's numbers, whose real precision is lost
    rtol: float | None  # None where each element has its own
    atol: float | None
    matched: bool


class Meter:
    """Small comparisons wait, across tests, to be measured as one array, which costs a fraction of measuring each."""

    def __init__(self) -> None:
        self._readings: dict[Check, Reading] = {}
        self._waiting: list[tuple[Check, Reading, Array, Array]] = []

    def add(self, comparison: Comparison, where: str) -> None:
        actual, expected = _array(comparison.actual), _array(comparison.expected)
        if actual.dtype.kind not in "fciub" or expected.dtype.kind not in "fciub":
            return
        dtype = _narrowest(*[getattr(each, "dtype", "") for each in comparison.originals])
        check = Check(where, dtype, _scalar(comparison.rtol), _scalar(comparison.atol), comparison.matched)
        actual, expected = _flat(actual, expected)
        if not actual.size:
            return
        if actual.size > 4 * _SMALL and actual.dtype.kind == expected.dtype.kind == "f":
            worst = _suspects(actual, expected, check, FORMATS.get(dtype, FORMATS["float64"]))
            actual, expected = actual[worst], expected[worst]
        reading = self._readings.setdefault(check, {**check._asdict(), "count": 0, "errors": {}})
        reading["count"] += 1
        if actual.size > _SMALL:
            _measure(check, [(reading, actual, expected)])
            return
        self._waiting.append((check, reading, actual.copy(), expected.copy()))
        if len(self._waiting) == _MOST_WAITING:
            self.settle()

    def take(self) -> list[Reading]:
        """The readings since the last call, as plain data that xdist can send. `settle` completes their errors."""
        readings, self._readings = self._readings, {}
        return list(readings.values())

    def settle(self) -> None:
        by_check = defaultdict(list)
        for check, reading, actual, expected in self._waiting:
            by_check[check].append((reading, actual, expected))
        self._waiting.clear()
        for check, comparisons in by_check.items():
            _measure(check, comparisons)


@np.errstate(all="ignore")
def _measure(check: Check, comparisons: list[tuple[Reading, Array, Array]]) -> None:
    """Raise each reading's errors to those of its pair of arrays."""
    readings, actuals, expecteds = zip(*comparisons, strict=True)
    wide: Any = np.complex128 if any(each.dtype.kind == "c" for each in actuals + expecteds) else np.float64
    actual, expected = (np.concatenate(side, dtype=wide) for side in (actuals, expecteds))
    gap, size = distance(actual, expected), np.abs(expected)
    relative, in_ulp = scaled_errors(gap, size, FORMATS.get(check.dtype or "float64"))
    errors = {"max_abs_error": gap, "max_rel_error": relative}
    if check.dtype:
        errors["max_ulp_error"] = in_ulp
    if check.rtol is not None and check.atol is not None:
        errors["budget_used"] = gap / (check.atol + check.rtol * size)
    starts = np.cumsum([0, *map(len, actuals[:-1])])
    is_infinite = np.maximum.reduceat(gap, starts) == np.inf
    for name, values in errors.items():
        largest = np.where(is_infinite, np.inf, np.fmax(np.fmax.reduceat(values, starts), 0))
        for reading, value in zip(readings, largest.tolist(), strict=True):
            reading["errors"][name] = max(value, reading["errors"].get(name, 0.0))


@np.errstate(all="ignore")
def _suspects(actual: Array, expected: Array, check: Check, format: Format) -> list[Any]:
    """Where each kind of error is largest in each block, found without widening the whole of a large array."""
    is_wide = max(actual.itemsize, expected.itemsize) > 4
    floats, bits = ("f8", "i8") if is_wide else ("f4", "i4")
    exponent = np.array(np.inf, floats).view(bits)
    found: list[Any] = [0]
    for start in range(0, actual.size, _BLOCK):
        got, wanted = (each[start : start + _BLOCK].astype(floats, copy=False) for each in (actual, expected))
        gap = np.abs(got - wanted)
        if not np.isfinite(gap.max()):
            gap = distance(got, wanted)
        worst = gap.argmax()
        if gap[worst]:
            size = np.fmax(np.abs(wanted), format.tiny)
            power_of_two = (size.view(bits) & exponent).view(floats)
            allowed = size * (check.rtol or 0.0) + (check.atol or format.tiny)
            found += [start + worst, *(start + (gap / scale).argmax() for scale in (size, power_of_two, allowed))]
    return found


def _array(value: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        tensor = value.detach().cpu().resolve_conj().resolve_neg()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()
        elif tensor.dtype == torch.complex32:
            tensor = tensor.cfloat()
        # `Tensor.numpy` would stop the suite from resizing the tensor afterwards.
        value = np.from_dlpack(tensor)
    array: Array = np.asanyarray(value)
    return array


def _flat(actual: Array, expected: Array) -> tuple[Array, Array]:
    if type(actual) is not np.ndarray or type(expected) is not np.ndarray:
        seen = ~(np.ma.getmaskarray(actual) | np.ma.getmaskarray(expected))
        return np.broadcast_to(actual, seen.shape)[seen], np.broadcast_to(expected, seen.shape)[seen]
    if actual.shape != expected.shape:
        actual, expected = np.broadcast_arrays(actual, expected)
    return actual.ravel(), expected.ravel()


def _scalar(tolerance: Any) -> float | None:
    return float(tolerance) if isinstance(tolerance, float | int) or np.ndim(tolerance) == 0 else None


@lru_cache(maxsize=256)
def _narrowest(*dtypes: Any) -> str:
    """The less precise side is the one under test, whichever way round the suite wrote them."""
    names = [str(dtype).removeprefix("torch.") for dtype in dtypes]
    floating = [name for name in names if name in FORMATS]
    return max(floating, key=lambda name: FORMATS[name].eps) if floating else names[0] if all(names) else ""
