"""Measures overheard comparisons: their errors, and how much of their tolerance they used."""

import sys
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opboard.measures import FORMATS, Format, distance, largest_errors
from opboard.pytest_plugin.taps import Comparison

_BLOCK = 2**15  # elements that fit in the processor's cache
_SMALL = 2**10
Array = NDArray[Any]


class Check(NamedTuple):
    """The comparisons that are measured together."""

    where: str
    dtype: str  # empty for Python's numbers, whose real precision is lost
    rtol: float | None  # None where each element has its own
    atol: float | None
    matched: bool


class Meter:
    """Small comparisons wait to be measured as one array, which costs a fraction of measuring each."""

    def __init__(self) -> None:
        self._waiting: defaultdict[Check, list[tuple[Array, Array]]] = defaultdict(list)
        self._readings: list[dict[str, Any]] = []

    def add(self, comparison: Comparison, where: str) -> None:
        actual, expected = _array(comparison.actual), _array(comparison.expected)
        if actual.dtype.kind not in "fciub" or expected.dtype.kind not in "fciub":
            return
        dtype = _narrowest(*[getattr(each, "dtype", "") for each in comparison.originals])
        check = Check(where, dtype, _scalar(comparison.rtol), _scalar(comparison.atol), comparison.matched)
        actual, expected = _flat(actual, expected)
        if actual.size > _SMALL:
            self._measure(check, actual, expected, 1)
        elif actual.size:
            waiting = self._waiting[check]
            waiting.append((actual.copy(), expected.copy()))
            if len(waiting) == 64:
                self._measure_waiting(check)

    def take(self) -> list[dict[str, Any]]:
        """The readings since the last call, as plain data that xdist can send."""
        for check in list(self._waiting):
            self._measure_waiting(check)
        readings, self._readings = self._readings, []
        return readings

    def _measure_waiting(self, check: Check) -> None:
        pairs = self._waiting.pop(check)
        actual, expected = pairs[0] if len(pairs) == 1 else map(np.concatenate, zip(*pairs, strict=True))
        self._measure(check, actual, expected, len(pairs))

    def _measure(self, check: Check, actual: Array, expected: Array, count: int) -> None:
        format = FORMATS.get(check.dtype or "float64")
        with np.errstate(all="ignore"):
            if actual.size > 4 * _SMALL and format and actual.dtype.kind == expected.dtype.kind == "f":
                worst = _suspects(actual, expected, check, format)
                actual, expected = actual[worst], expected[worst]
            wide = np.complex128 if "c" in (actual.dtype.kind, expected.dtype.kind) else np.float64
            expected = expected.astype(wide, copy=False)
            gap, size = distance(actual.astype(wide, copy=False), expected), np.abs(expected)
            errors = largest_errors(gap, size, format)._asdict()
            if check.rtol is not None and check.atol is not None:
                shares = gap / (check.atol + check.rtol * size)
                errors["budget_used"] = (
                    float(np.fmax.reduce(shares, initial=0.0)) if errors["max_abs_error"] < np.inf else np.inf
                )
        if not check.dtype:
            del errors["max_ulp_error"]
        self._readings.append({**check._asdict(), "count": count, "errors": errors})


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
    return float(tolerance) if type(tolerance) is float or np.ndim(tolerance) == 0 else None


@lru_cache(maxsize=256)
def _narrowest(*dtypes: Any) -> str:
    """The less precise side is the one under test, whichever way round the suite wrote them."""
    names = [str(dtype).removeprefix("torch.") for dtype in dtypes]
    floating = [name for name in names if name in FORMATS]
    return max(floating, key=lambda name: FORMATS[name].eps) if floating else names[0] if all(names) else ""
