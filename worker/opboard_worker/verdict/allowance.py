"""How much error a sound kernel may make in each element of one value."""

import math

import numpy as np

from opboard.measures import FORMATS, Floats, Format, ulp
from opboard.models import AccuracyClass
from opboard_worker.tensors import Array, is_inexact, shape_of, to_array
from opboard_worker.verdict import operators
from opboard_worker.verdict.nudging import MORE_ROUNDS, ROUNDS
from opboard_worker.verdict.oracle import Expectation, Oracle
from opboard_worker.verdict.rules import Work, rule_for

_FLOAT64 = FORMATS["float64"]


class Allowance:
    """For the value called `name`, which is stored in the format `stored`."""

    def __init__(
        self, oracle: Oracle, expectation: Expectation, name: str, accuracy: AccuracyClass, stored: Format
    ) -> None:
        self._oracle, self._expectation, self._name = oracle, expectation, name
        self._is_gradient = name in expectation.truth.gradients
        self._centre = to_array(expectation.unnudged.get(name, expectation.truth.values[name]))
        self._accuracy = accuracy
        formats = [stored, oracle.trace.coarsest, oracle.input_format if self._is_gradient else None]
        if self._accuracy == "conditioned" and oracle.mixes_float64:
            formats.append(FORMATS["float32"])  # work on the narrower operands alone is not promoted
        self._rule = rule_for(self._accuracy, max(filter(None, formats)), self._work())

    def for_floats(self, expected: Array, thorough: bool) -> Floats:
        """A few rounds of nudging can miss a sensitivity by chance, so nothing fails until it was `thorough`."""
        rule = self._rule
        with np.errstate(all="ignore"):
            allowed = rule.ulps * ulp(np.abs(expected), rule.format) + rule.underflow
            if rule.sensitivities:
                change = self._sensitivity(rule.nudge, MORE_ROUNDS if thorough else ROUNDS)
                if not self._answers_alone():
                    change = change + max(self._typical(change), self._residue() if thorough else 0.0)
                allowed = allowed + rule.sensitivities * change
            # No derivative exists there, and complex functions have no agreed infinities.
            if self._is_gradient or expected.dtype.kind == "c":
                allowed = np.where(np.isfinite(expected), allowed, np.inf)
        # A float64 result has a truth that was rounded no better than itself.
        truth_errs = rule.format == _FLOAT64 and self._accuracy != "correctly_rounded"
        return np.asarray(allowed * (1 + truth_errs) + 4 * self._expectation.uncertainty.get(self._name, 0.0))

    def for_integers(self) -> Floats:
        """Next to a step, either side of it is right."""
        allowed = np.zeros(self._centre.shape)
        if self._rule.sensitivities:
            allowed = np.floor(np.abs(self._centre * self._rule.nudge))  # a float does not hold every large integer
            for moved in self._nudged(self._rule.nudge * self._rule.sensitivities, MORE_ROUNDS):
                allowed = np.maximum(allowed, np.abs(moved.astype(np.float64) - self._centre))
        return allowed

    def _work(self) -> Work:
        trace, names = self._oracle.trace, self._oracle.nature.names
        shapes = list(map(shape_of, self._expectation.truth.values.values()))
        longest_side = max((size for shape in shapes for size in shape), default=1)
        terms = trace.longest_sum
        if self._is_gradient or not trace.roundings or trace.foreign_code:
            terms = max(terms, max(map(math.prod, shapes)) // max(self._centre.size, 1))
        if names & operators.FACTORISATIONS:
            terms = max(terms, longest_side**2)  # each of n steps updates with sums of n terms
        coordinates = longest_side if names & operators.RESAMPLING else 0
        return Work(trace.narrow_steps, terms, coordinates, passes=2 if self._is_gradient else 1)

    def _answers_alone(self) -> bool:
        """Whether each element is held to its own size, however small that is beside the others."""
        oracle = self._oracle
        is_spelled_out = oracle.case.is_own_truth and oracle.trace.chained  # then each step rounds at its own scale
        can_nudge_all = all(map(is_inexact, self._expectation.draw.call.tensors))
        return not self._is_gradient and not is_spelled_out and can_nudge_all and oracle.nature.is_elementwise

    def _nudged(self, size: float, rounds: int) -> list[Array]:
        truths = (seen.values.get(self._name) for seen in self._oracle.nudged(self._expectation, size, rounds))
        arrays = (to_array(truth) for truth in truths if truth is not None)
        return [array for array in arrays if array.shape == self._centre.shape]

    def _sensitivity(self, size: float, rounds: int) -> Floats:
        change = np.zeros(self._centre.shape)
        for moved in self._nudged(size, rounds):
            step = np.abs(moved - self._centre)
            if not np.isfinite(step).all():
                # A function's own pole is exactly where it is. In a longer computation, rounding decides that.
                is_open = (np.isfinite(moved) != np.isfinite(self._centre)) & (not self._answers_alone())
                step = np.where(np.isfinite(step), step, np.where(is_open, np.inf, 0.0))
            change = np.maximum(change, step)
        return change

    def _typical(self, change: Floats) -> float:
        """What the typical element may err by, which the algorithms for sums and transforms spread over all."""
        known = np.isfinite(change) & np.isfinite(self._centre)
        change, magnitude = change[known], np.abs(self._centre[known])
        if not change.size:
            return 0.0
        nudge = self._rule.nudge
        if self._oracle.nature.names & operators.TRANSFORMS:
            magnitude = magnitude.max(keepdims=True)  # they mix every element with the largest
        elif self._oracle.nature.names & operators.FACTORISATIONS:
            rows = np.atleast_1d(np.where(known, np.abs(self._centre), 0.0))
            magnitude = np.hypot.reduce(rows, axis=-1, keepdims=True).max(keepdims=True)  # and these, whole rows
        # A window or a grid has no input to nudge, but is made of constants near 1.
        scale = _rms(magnitude) if self._oracle.nature.has_floats else max(_rms(magnitude), 1.0)
        output = next(iter(self._expectation.truth.outputs.values()))
        if self._oracle.nature.is_elementwise and getattr(output, "shape", None) == self._centre.shape:
            return max(nudge * scale, float(np.median(change)))
        # A jump at one element, as at a tie or a threshold, must not excuse all the others.
        smooth = 64 * nudge * magnitude.max()
        if change.max() > smooth:
            change = np.minimum(change, max(smooth, 10 * np.median(change)))
        return max(_rms(change), nudge * scale)

    def _residue(self) -> float:
        """Where terms cancel to zero for any input, float64 leaves a residue that shows how large they were."""
        noise = self._sensitivity(16 * _FLOAT64.eps, ROUNDS * 2)
        largest = float(noise.max(initial=0.0, where=np.isfinite(noise)))
        is_only_noise = np.abs(self._centre).max(initial=0.0, where=np.isfinite(self._centre)) <= 16 * largest
        is_small = largest < math.sqrt(_FLOAT64.eps)
        return largest * self._rule.nudge / _FLOAT64.eps if is_only_noise and is_small else 0.0


def _rms(values: Floats) -> float:
    largest = float(values.max())
    return largest and largest * math.sqrt(np.mean(np.square(values / largest)))
