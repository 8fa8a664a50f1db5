"""One call, and everything about it that is judged."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch

from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call, Convert
from opboard_worker.tensors import is_inexact
from opboard_worker.trees import named_leaves
from opboard_worker.verdict.canonical import canonical_outputs, factorisation_of


@dataclass
class Observation:
    op: str  # decides which outputs are judged by their defining properties
    outputs: dict[str, Any]
    inputs: list[torch.Tensor]  # as they are after the call
    gradients: dict[str, torch.Tensor] = field(default_factory=dict)

    @cached_property
    def judged_outputs(self) -> dict[str, Any]:
        return canonical_outputs(self.op, self.outputs)

    @property
    def values(self) -> dict[str, Any]:
        inputs = {input_name(position): tensor for position, tensor in enumerate(self.inputs)}
        return {**self.judged_outputs, **self.gradients, **inputs}


def input_name(position: int) -> str:
    return f"input {position} after the call"


def gradient_name(position: int) -> str:
    return f"gradient of input {position}"


def observe(
    case: Case,
    call: Call,
    gradients: bool,
    *,
    through: Callable[[Call], Any] | None = None,
    watch: AbstractContextManager[Any] | None = None,
    nudge: Convert | None = None,
) -> Observation:
    """Make `call`, which it may change. `watch` wraps the forward pass, and `nudge` changes the incoming gradients."""
    with torch.set_grad_enabled(call.needs_gradients):
        with watch or nullcontext():
            returned = through(call) if through else call.fn(*call.args)
        seen = Observation(
            factorisation_of(returned) or case.key.op, chosen_outputs(returned, case.outputs), call.tensors
        )
        if gradients and call.needs_gradients:
            seen.gradients = _gradients(seen, nudge)
    return seen


def chosen_outputs(returned: Any, wanted: Sequence[int | str] | None) -> dict[str, Any]:
    if wanted is None:
        return dict(named_leaves(returned, "output"))
    # A reference may return just the outputs that are judged.
    if not isinstance(returned, tuple | list | dict):
        returned = dict(zip(wanted, [returned], strict=True))
    elif not isinstance(returned, dict) and len(returned) == len(wanted) and set(wanted) != set(range(len(wanted))):
        returned = dict(zip(wanted, returned, strict=True))

    def pick(key: Any) -> Any:
        return getattr(returned, key) if isinstance(key, str) and not isinstance(returned, dict) else returned[key]

    return {name: leaf for key in wanted for name, leaf in named_leaves(pick(key), f"output[{key!r}]")}


def _gradients(seen: Observation, nudge: Convert | None) -> dict[str, torch.Tensor]:
    """Empty where no output is differentiable."""
    outputs, incoming = [], []
    for position, output in enumerate(seen.outputs.values()):
        if isinstance(output, torch.Tensor) and output.requires_grad and is_inexact(output):
            weights = cotangent(position, output.shape, output.is_complex())
            outputs.append(output if output.layout == torch.strided else output.to_dense())
            incoming.append((nudge(weights) if nudge else weights).to(output.dtype, copy=True).to(output.device))
    if not outputs:
        return {}
    wanted = {gradient_name(position): tensor for position, tensor in enumerate(seen.inputs) if tensor.requires_grad}
    found = torch.autograd.grad(outputs, list(wanted.values()), incoming, allow_unused=True, materialize_grads=True)
    return dict(zip(wanted, found, strict=True))


@lru_cache(maxsize=16)
def cotangent(position: int, shape: torch.Size, is_complex: bool = False) -> torch.Tensor:
    """The gradient that flows into an output: numbers that every dtype from bfloat16 up holds exactly."""
    rng = np.random.default_rng(position)
    size = (*shape, 2) if is_complex else shape
    values = torch.as_tensor(rng.integers(32, 256, size) * rng.choice([-1.0, 1.0], size) / 128)
    return torch.complex(*values.unbind(-1)) if is_complex else values
