"""What kind of computation a case is: its accuracy class, and which inputs a sound kernel copes with."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from opboard.models import AccuracyClass
from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call, widen
from opboard_worker.inputs.profiles import Tolerates
from opboard_worker.tensors import is_inexact, is_plain, to_array
from opboard_worker.trees import map_leaves
from opboard_worker.verdict import operators
from opboard_worker.verdict.evaluator import Evaluator
from opboard_worker.verdict.observation import Observation
from opboard_worker.verdict.trace import Trace

_CONVINCING = 48  # elements that stayed as they were
_MOST_PROBES = 6


class Nature:
    """Learned from the ordinary draw. There is an `evaluator` where the case has a truth."""

    def __init__(self, case: Case, call: Call, trace: Trace, truth: Observation, evaluator: Evaluator | None) -> None:
        self._case, self._call, self._trace, self._truth, self._evaluator = case, call, trace, truth, evaluator
        self.has_floats = any(map(is_inexact, (*call.tensors, *call.weights)))
        self.names = {operators.short_name(case.key.op), *trace.names}

    @cached_property
    def accuracy(self) -> AccuracyClass:
        if self._case.accuracy:
            return self._case.accuracy
        if not (self.has_floats or self._trace.roundings or any(map(_may_round, self._truth.outputs.values()))):
            return "exact"
        listed = operators.accuracy_class(self._case.key.op)
        if self._case.numpy_reference and self._trace.foreign_code:
            return listed
        return max(listed, self._trace.accuracy, key=operators.LOOSENESS.index)

    @cached_property
    def is_elementwise(self) -> bool:
        """Whether changing some elements of the inputs leaves the output as it was everywhere else."""
        outputs = {name: to_array(out) for name, out in self._truth.outputs.items() if isinstance(out, torch.Tensor)}
        operands = list(filter(is_inexact, self._call.tensors))
        shapes = {output.shape for output in outputs.values()}
        if not (self._evaluator and operands and len(shapes) == 1 and all(map(is_plain, operands))):
            return False
        shape, rng, evidence = shapes.pop(), np.random.default_rng(0), 0
        try:
            for _ in range(_MOST_PROBES):
                masks = {id(tensor): rng.random(tensor.shape) < 0.6 / len(operands) for tensor in operands}
                untouched = ~np.any([np.broadcast_to(mask, shape) for mask in masks.values()], axis=0)
                after = self._evaluator.outputs(_changed_at(masks, self._call)).outputs
                for name, before in outputs.items():
                    if not np.array_equal(before[untouched], to_array(after[name])[untouched], equal_nan=True):
                        return False
                evidence += int(untouched.sum()) if not untouched.all() else 0
                if evidence >= _CONVINCING:
                    return True
        except Exception:  # an input does not broadcast to the output, or was changed out of its domain
            return False
        return evidence >= _CONVINCING // 4

    @property
    def is_one_smooth_operator(self) -> bool:
        is_arithmetic = len(self._trace.roundings) == 1 and not self.names & (operators.CASTS | operators.MOVES)
        return self._case.is_own_truth and is_arithmetic and not self._trace.chained and self.is_elementwise

    @cached_property
    def tolerates(self) -> Tolerates:
        if not self.has_floats:
            only_integers = self.accuracy == "exact" and not self._trace.names
            return Tolerates.TIES | Tolerates.WRAPAROUND if only_integers else Tolerates.TIES
        everything = Tolerates.SCALES | Tolerates.NON_FINITE | Tolerates.TIES | Tolerates.EXTREMES
        tolerated = self._when_conditioned() if self.accuracy == "conditioned" else everything
        if self._case.prepare:
            return tolerated & ~(Tolerates.NON_FINITE | Tolerates.EXTREMES)
        if Tolerates.NON_FINITE in tolerated and not self.names & operators.PADDING:
            tolerated |= Tolerates.NAN_WEIGHTS
        return tolerated

    def _when_conditioned(self) -> Tolerates:
        is_real = not any(isinstance(each, torch.Tensor) and each.is_complex() for each in self._truth.values.values())
        # Where the case itself asks for 16-bit intermediate results, what they lose is not the backend's fault.
        asks_to_round = self._trace.chained_narrowly and self._case.is_own_truth
        tolerated = Tolerates.ORDINARY if asks_to_round or self.names & operators.MODERATE_ONLY else Tolerates.SCALES
        if self._evaluator and is_real and not self.names & operators.FINITE_ONLY:
            tolerated |= Tolerates.NON_FINITE
        if is_real and self.is_elementwise:
            tolerated |= Tolerates.TIES
            if Tolerates.SCALES in tolerated and not self._trace.chained and len(self._call.tensors) == 1:
                tolerated |= Tolerates.EXTREMES
        return tolerated


def _changed_at(masks: dict[int, Any], call: Call) -> Call:
    def changed(leaf: Any) -> Any:
        if id(leaf) not in masks:
            return leaf
        wide = widen(leaf.detach())
        return torch.where(torch.as_tensor(masks[id(leaf)]), wide * 0.75, wide)

    return Call(call.fn, map_leaves(changed, call.args))


def _may_round(value: Any) -> bool:
    return is_inexact(value) or value.is_quantized if isinstance(value, torch.Tensor) else isinstance(value, float)
