"""Gradients by finite differences, each with a bound on its own error."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from opboard_worker.inputs.call import Call
from opboard_worker.tensors import Array, is_inexact, to_array
from opboard_worker.trees import map_leaves
from opboard_worker.verdict.evaluator import Evaluator
from opboard_worker.verdict.observation import cotangent

_MOST_ELEMENTS = 192  # of a larger input, both ends and an even sample between them
_OFFSETS = (-1.0, -0.5, 0.5, 1.0)


def finite_differences(
    evaluator: Evaluator, call: Call, tensor: torch.Tensor, elementwise: bool
) -> tuple[Array, Array]:
    """The gradient of one of `call`'s float64 tensors, and its uncertainty: infinite where it was not measured."""
    x = to_array(tensor)
    gradient, uncertainty = np.zeros(x.shape, x.dtype), np.full(x.shape, np.inf)
    if tensor.is_complex() or x.size == 0:
        return gradient, uncertainty
    size = np.where(x == 0, 1.0, np.abs(x))
    step = 2 ** np.floor(np.log2(np.clip(2.0**-10, size * 2.0**-36, size * 2.0**-15)))

    def terms(shifted: Array) -> list[Array]:
        replaced = torch.as_tensor(shifted)
        args = map_leaves(lambda leaf: replaced if leaf is tensor else leaf, call.args)
        outputs = evaluator.outputs(Call(call.fn, args)).outputs
        return [
            (to_array(output) * cotangent(position, output.shape, output.is_complex()).numpy().conj()).real
            for position, output in enumerate(outputs.values())
            if isinstance(output, torch.Tensor) and is_inexact(output)
        ]

    with np.errstate(all="ignore"):
        centre = terms(x)
        if elementwise and all(term.shape == x.shape for term in centre):
            changes = [sum(terms(x + offset * step)) - sum(centre) for offset in _OFFSETS]
            return _extrapolate(changes, step, sum(map(np.abs, centre)))
        flat_centre = np.concatenate([np.zeros(0), *(term.ravel() for term in centre)])
        for index in _sample(x.size):
            unit = np.zeros(x.shape)
            unit.flat[index] = step.flat[index]
            moved = [np.concatenate([np.zeros(0), *(t.ravel() for t in terms(x + o * unit))]) for o in _OFFSETS]
            changes = [(after - flat_centre).sum() for after in moved]
            magnitude = np.abs(flat_centre[moved[0] != moved[-1]]).sum() or np.abs(flat_centre).max(initial=0)
            gradient.flat[index], uncertainty.flat[index] = _extrapolate(changes, step.flat[index], magnitude)
    return gradient, uncertainty


def overrule(derived: torch.Tensor, measured: Array, uncertainty: Array) -> tuple[Array, Array]:
    """Autograd's gradient, which is the more precise, except where the measured one plainly refutes it."""
    formula = to_array(derived)
    with np.errstate(invalid="ignore"):
        refuted = np.abs(formula - measured) > 1e-3 * np.abs(measured) + 100 * uncertainty
    return np.where(refuted, measured, formula), np.where(refuted, uncertainty, 0.0)


def has_custom_backward(outputs: Iterable[Any]) -> bool:
    waiting = [getattr(output, "grad_fn", None) for output in outputs]
    visited = set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            return True
        if node is not None and node not in visited:
            visited.add(node)
            waiting.extend(child for child, _ in node.next_functions)
    return False


def _sample(count: int) -> Array:
    if count <= _MOST_ELEMENTS:
        return np.arange(count)
    between = np.linspace(0, count - 1, _MOST_ELEMENTS - 32).astype(int)
    return np.unique([*range(16), *between, *range(count - 16, count)])


def _extrapolate(changes: list[Any], step: Any, magnitude: Any) -> tuple[Array, Array]:
    far_below, below, above, far_above = changes
    coarse, fine = (far_above - far_below) / (2 * step), (above - below) / step
    # Curvature cancels between the two step sizes; a kink does not.
    kink = np.abs((far_above + far_below) - 4 * (above + below)) / step
    uncertainty = np.abs(coarse - fine) + kink + 16 * np.finfo(np.float64).eps * magnitude / step
    gradient = (4 * fine - coarse) / 3
    known = np.isfinite(gradient) & np.isfinite(uncertainty)
    return np.where(known, gradient, 0.0), np.where(known, uncertainty, np.inf)
