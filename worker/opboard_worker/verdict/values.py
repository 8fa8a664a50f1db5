"""Judges the numbers in one output, gradient or updated input."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from opboard.measures import FORMATS, Errors, Format, distance, largest_errors
from opboard.models import AccuracyClass
from opboard_worker.tensors import Array, dtype_name, format_of, to_array
from opboard_worker.verdict import operators
from opboard_worker.verdict.allowance import Allowance
from opboard_worker.verdict.findings import Finding, wrong_elements
from opboard_worker.verdict.oracle import Expectation, Oracle


@dataclass(frozen=True)
class Measured:
    errors: Errors = Errors()  # noqa: RUF009 (immutable)
    budget: float = 0.0
    finding: Finding | None = None
    is_telling: bool = True  # whether zeros would have failed


class ValueJudge:
    """`rival` is another backend's answer, to be measured against in the truth's place."""

    def __init__(self, oracle: Oracle, expectation: Expectation, name: str, actual: Any, rival: Any = None) -> None:
        self._oracle, self._expectation, self._name = oracle, expectation, name
        self._value = actual
        self._true_value = expectation.truth.values[name]
        self._truth = to_array(self._true_value)
        self._has_rival = rival is not None
        self._expected = to_array(rival) if self._has_rival else self._truth
        self._actual = to_array(actual)
        self._is_gradient = name in expectation.truth.gradients
        self._accuracy: AccuracyClass = "conditioned" if self._is_gradient else oracle.nature.accuracy
        is_input = name not in expectation.truth.judged_outputs
        self._property = "gradient" if self._is_gradient else "mutation" if is_input else "value"

    def measure(self) -> Measured:
        if self._actual.size == 0:
            return Measured()
        if isinstance(self._value, torch.Tensor) and self._value.is_quantized:
            return self._quantized(self._value)
        if self._actual.dtype.kind not in "fc":
            return self._integers()
        is_tensor = isinstance(self._value, torch.Tensor)
        return self._floats(format_of(self._value.dtype) if is_tensor else self._oracle.input_format)  # type: ignore[arg-type]

    def _floats(self, stored: Format) -> Measured:
        actual, expected = self._actual, self._expected
        if expected.dtype.kind not in "fc":
            expected = expected.astype(np.float64)
        by_parts = actual.dtype.kind == "c" and self._accuracy != "conditioned"
        if self._accuracy == "exact":
            expected = self._stored(expected)
        if by_parts:
            actual, expected = _parts(actual), _parts(expected)
        gap = self._gap(actual, expected, stored)
        judged_gap = gap
        for alternative in self._alternatives():
            alternative = self._stored(alternative) if self._accuracy == "exact" else alternative
            judged_gap = np.minimum(
                judged_gap, self._gap(actual, _parts(alternative) if by_parts else alternative, stored)
            )
        uncertainty = self._expectation.uncertainty.get(self._name, 0.0)
        measured = np.where(np.isinf(uncertainty), 0.0, gap) if self._is_gradient else gap
        errors = largest_errors(measured, np.abs(expected), stored)
        wrong_zeros = self._wrong_zeros(actual, expected)
        if not judged_gap.any() and not wrong_zeros.any():
            return Measured(errors, is_telling=not np.isinf(uncertainty).all())

        allowance = self._allowance(stored)
        is_conditioned = self._accuracy == "conditioned"
        for thorough in (False, True):
            allowed = allowance.for_floats(expected, thorough) * (2 if self._has_rival else 1)  # either may err
            used = np.where(wrong_zeros, np.inf, _share(judged_gap, allowed))
            if used.max() <= 1 or not is_conditioned:
                break
        is_telling = not is_conditioned or not expected.any() or bool((np.abs(expected) > allowed).any())
        return self._measured(errors, used, actual, expected, allowed, is_telling)

    def _allowance(self, stored: Format) -> Allowance:
        return Allowance(self._oracle, self._expectation, self._name, self._accuracy, stored)

    def _alternatives(self) -> list[Array]:
        if self._is_gradient or self._has_rival:
            return []
        arrays = (to_array(seen.values[self._name]) for seen in self._expectation.alternatives)
        return [array for array in arrays if array.shape == self._truth.shape]

    def _stored(self, values: Array) -> Array:
        """As the output's dtype holds them."""
        if not isinstance(self._value, torch.Tensor):
            return values
        return to_array(torch.as_tensor(values).to(self._value.dtype))

    def _gap(self, actual: Array, expected: Array, stored: Format) -> Array:
        if actual.dtype.kind == "c":
            in_range = (np.abs(expected.real) <= stored.max) & (np.abs(expected.imag) <= stored.max)
            return np.where(~in_range & ~np.isfinite(actual), 0.0, distance(actual, expected))
        gap = np.asarray(distance(actual, expected))
        last_step = stored.max * stored.eps / 2
        if self._accuracy == "exact" or gap.max() < last_step:
            return gap
        with np.errstate(all="ignore"):
            if "fn" in dtype_name(getattr(self._value, "dtype", torch.float64)):
                # Without an infinity, overflow gives NaN on some devices and the largest number on others.
                overflowed = np.isnan(actual) | (actual == np.copysign(stored.max, expected))
                return np.where(overflowed & (np.abs(expected) > stored.max), 0.0, gap)
            # Infinity stands for every number beyond the largest.
            short_of_it = stored.max - np.sign(actual) * expected + last_step
            return np.where(np.isinf(actual) & np.isfinite(expected), np.maximum(short_of_it, 0.0), gap)

    def _wrong_zeros(self, actual: Array, expected: Array) -> Array:
        has_signed_zero = "fnuz" not in dtype_name(getattr(self._value, "dtype", torch.float64))
        if (
            self._accuracy == "conditioned"
            or self._oracle.nature.names & operators.UNSIGNED_ZERO
            or not has_signed_zero
        ):
            return np.asarray(False)
        wrong = (expected == 0) & (actual == 0) & (np.signbit(expected) != np.signbit(actual))
        if wrong.any() and self._accuracy == "elementary" and self._actual.dtype.kind == "f":
            # A zero that is only an underflow of the truth says nothing; one that came from a zero does.
            operands = [to_array(tensor) for tensor in self._expectation.draw.call.tensors]
            wrong &= np.any([x == 0 for x in operands if x.shape == wrong.shape] or False, axis=0)
        return np.asarray(wrong)

    def _integers(self) -> Measured:
        actual, expected = self._actual, self._expected
        differs = actual != expected
        for alternative in self._alternatives():
            differs &= actual != alternative
        if differs.any():
            differs = differs & ~self._ties_fall_otherwise()
        if not differs.any():
            return Measured()
        gap = np.where(differs, np.fmax(1.0, np.abs(actual.astype(np.float64) - expected)), 0.0)
        allowed = self._allowance(self._oracle.input_format).for_integers()
        errors = largest_errors(gap, expected.astype(np.float64), None)
        return self._measured(errors, _share(gap, allowed), actual, expected, allowed)

    def _ties_fall_otherwise(self) -> Array:
        """Where an index names another element of the same value, and no other index names that one."""
        for indices, source, dim in self._expectation.tied_indices:
            if indices is self._true_value and 0 <= self._actual.min() <= self._actual.max() < source.shape[dim]:
                values = to_array(source)
                kept = [np.expand_dims(i, dim) if i.ndim < values.ndim else i for i in (self._actual, self._expected)]
                ours, theirs = (np.take_along_axis(values, chosen, dim) for chosen in kept)
                repeats = [(np.diff(np.sort(chosen, dim), axis=dim) == 0).any() for chosen in kept]
                is_running = bool(self._oracle.nature.names & {"cummax", "cummin"})
                if repeats[0] <= (repeats[1] or is_running):
                    return np.asarray((ours == theirs) | ((ours != ours) & (theirs != theirs))).reshape(
                        self._actual.shape
                    )
        return np.zeros(self._actual.shape, bool)

    def _quantized(self, tensor: torch.Tensor) -> Measured:
        """Sound kernels round differently, so they may lie one step apart, but not in most places."""
        per_tensor = tensor.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric)
        step: Any = tensor.q_scale() if per_tensor else None
        if step is None:
            shape = [-1 if dim == tensor.q_per_channel_axis() else 1 for dim in range(tensor.ndim)]
            step = to_array(tensor.q_per_channel_scales()).reshape(shape)
        gap = np.asarray(distance(self._actual, self._expected))
        is_quantized_too = getattr(self._true_value, "is_quantized", False)
        is_biased = is_quantized_too and gap.size >= 16 and np.count_nonzero(gap) > gap.size / 4
        allowed = 0.0 if self._accuracy == "exact" or is_biased else step * (1.01 if is_quantized_too else 0.51)
        errors = largest_errors(gap, self._expected, FORMATS["float32"])._replace(
            max_ulp_error=(gap / step).max().item()
        )
        return self._measured(errors, _share(gap, allowed), self._actual, self._expected, allowed)

    def _measured(
        self, errors: Errors, used: Array, actual: Array, expected: Array, allowed: Any, is_telling: bool = True
    ) -> Measured:
        budget = float(used.max())
        finding = wrong_elements(self._property, self._name, used, actual, expected, allowed) if budget > 1 else None
        if finding and used.ndim > self._actual.ndim:
            finding.details["by_parts"] = True  # the last index is 0 for the real part and 1 for the imaginary
        return Measured(errors, budget, finding, is_telling)


def _share(gap: Array, allowed: Any) -> Array:
    """Of the allowed error. An infinite allowance marks what cannot be judged."""
    with np.errstate(all="ignore"):
        return np.where((gap == 0) | np.isinf(allowed), 0.0, gap / allowed)


def _parts(values: Array) -> Array:
    return np.stack([values.real, values.imag], axis=-1)
