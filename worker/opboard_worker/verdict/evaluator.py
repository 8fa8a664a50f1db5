"""Evaluates a case's definition: its reference, or else its own function."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch

from opboard.measures import Format
from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call, widen
from opboard_worker.inputs.draws import cast_module
from opboard_worker.tensors import to_array
from opboard_worker.trees import map_leaves
from opboard_worker.verdict.nudging import Nudge
from opboard_worker.verdict.observation import Observation, observe
from opboard_worker.verdict.widening import Widening

Watch = AbstractContextManager[Any]


class Evaluator:
    """Each method works on a copy of the call. `precision` is that of the case's inputs."""

    def __init__(self, case: Case, precision: Format) -> None:
        self._case, self._precision = case, precision
        self._reference = cast_module(case.reference, case)
        self._truth = _on_tensors(case.numpy_reference) if case.numpy_reference else self._reference

    def as_given(self, call: Call, gradients: bool = False, watch: Watch | None = None) -> Observation:
        """On eager CPU in the case's dtype. NumPy has no such dtypes, so there the case's own function stands in."""
        return observe(self._case, Call(self._reference or call.fn, call.args).copy(), gradients, watch=watch)

    def widened(self, call: Call, gradients: bool, watch: Watch) -> Observation:
        return observe(self._case, Call(self._truth or call.fn, call.args).copy(widen), gradients, watch=watch)

    def outputs(self, call: Call, scalars_as: torch.dtype | None = None) -> Observation:
        return self.widened(call, False, Widening(self._precision, scalars_as).active())

    def nudged(self, call: Call, gradients: bool, nudge: Nudge) -> tuple[Call, Observation]:
        moved = Call(self._truth or call.fn, call.args).copy(nudge)
        with nudge.saved_tensors() if gradients else nullcontext():
            return moved, observe(self._case, moved, gradients, watch=Widening(self._precision).active(), nudge=nudge)


def _on_tensors(numpy_function: Callable[..., Any]) -> Callable[..., Any]:
    def to_numpy(leaf: Any) -> Any:
        return to_array(leaf) if isinstance(leaf, torch.Tensor) else leaf

    def to_torch(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | np.generic):
            return leaf
        return torch.from_numpy(np.array(leaf, {"f": np.float64, "c": np.complex128}.get(leaf.dtype.kind), order="C"))

    def call(*args: Any) -> Any:
        with np.errstate(all="ignore"):
            return map_leaves(to_torch, numpy_function(*map_leaves(to_numpy, args)))

    return call
