"""OpInfo's samples, taken apart so that their free tensors can be drawn again and their structured ones are kept."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any
from unittest import mock

import torch

from opboard_worker.inputs.make import Make, seed_globally
from opboard_worker.tensors import dtype_name, is_inexact
from opboard_worker.trees import leaves, map_leaves


@dataclass(frozen=True, eq=False)
class Free:
    """A tensor that may hold any values within its bounds."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    low: float | None = None
    high: float | None = None
    requires_grad: bool = False

    def draw(self, make: Make, differentiable: bool) -> torch.Tensor:
        requires_grad = differentiable and self.requires_grad
        return make.tensor(self.shape, low=self.low, high=self.high, dtype=self.dtype, requires_grad=requires_grad)


@dataclass(frozen=True)
class Sample:
    """A call's arguments, with a `Free` in the place of each tensor that is drawn."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    is_large: bool = False

    @property
    def operands(self) -> list[Any]:
        return [leaf for leaf in leaves((self.args, self.kwargs)) if isinstance(leaf, Free | torch.Tensor)]

    @property
    def elements(self) -> int:
        return sum(math.prod(operand.shape) for operand in self.operands)

    def mapped(self, change: Callable[[Any], Any]) -> "Sample":
        """With `change` applied once to each operand, so that one that is passed twice still is."""
        changed = {id(operand): operand for operand in self.operands}
        changed = {key: change(operand) for key, operand in changed.items()}
        args, kwargs = map_leaves(lambda leaf: changed.get(id(leaf), leaf), (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs)

    def draw(self, make: Make, differentiable: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def tensor(operand: Any) -> Any:
            if isinstance(operand, Free):
                return operand.draw(make, differentiable)
            return operand.detach().requires_grad_(differentiable and operand.requires_grad)

        drawn = self.mapped(tensor)
        return drawn.args, drawn.kwargs

    def describe(self, dtype: torch.dtype) -> str:
        parts = [_describe(arg, dtype) for arg in self.args]
        parts += [f"{key}={_describe(value, dtype)}" for key, value in sorted(self.kwargs.items())]
        return f"{self.label} {', '.join(parts)}".strip() or "no arguments"


def _describe(value: Any, dtype: torch.dtype) -> str:
    if isinstance(value, Free | torch.Tensor):
        text = f"{'' if value.dtype == dtype else dtype_name(value.dtype)}[{'x'.join(map(str, value.shape))}]"
        if isinstance(value, torch.Tensor):
            return text + ("g" if value.layout != torch.strided or value.is_contiguous() else "gs")
        if value.low is None and value.high is None:
            return text
        return f"{text}{{{':'.join('' if bound is None else f'{bound:.4g}' for bound in (value.low, value.high))}}}"
    if isinstance(value, list | tuple):
        return f"({','.join(_describe(item, dtype) for item in value)})"
    if isinstance(value, float):
        return repr(float(f"{value:.6g}"))
    if isinstance(value, torch.device):
        return "device"
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    return repr(value).replace("torch.", "")


def samples_of(info: Any, dtype: torch.dtype, differentiable: bool) -> list[Sample]:
    made: dict[int, tuple[torch.Tensor, Free]] = {}

    def freed(tensor: Any) -> Any:
        _, free = made.get(id(tensor), (None, None))
        # Whatever was written to, or derived from, a random tensor may have a structure that the operator needs.
        return replace(free, requires_grad=tensor.requires_grad) if free and tensor._version == 0 else tensor

    seed_globally(0)
    with _recording(made):
        given = list(info.sample_inputs_func(info, "cpu", dtype, differentiable))
    calls = (map_leaves(_as_device, ((each.input, *each.args), dict(each.kwargs))) for each in given)
    return [Sample(*call).mapped(freed) for call in calls]


def _as_device(leaf: Any) -> Any:
    """As a `torch.device`, it follows the call to the backend's device."""
    return torch.device(leaf) if isinstance(leaf, str) and leaf == "cpu" else leaf


@contextmanager
def _recording(made: dict[int, tuple[torch.Tensor, Free]]) -> Iterator[None]:
    """Notes what is asked of `make_tensor`: the bounds are the operator's domain."""

    def make_tensor(*shape: Any, low: Any = None, high: Any = None, **options: Any) -> torch.Tensor:
        tensor = torch.testing.make_tensor(*shape, low=low, high=high, **options)
        if is_inexact(tensor) and tensor.is_contiguous() and not options.get("exclude_zero"):
            tensor = tensor.detach().clone().requires_grad_(tensor.requires_grad)
            bounds = (None if bound is None else float(bound) for bound in (low, high))
            made[id(tensor)] = tensor, Free(tuple(tensor.shape), tensor.dtype, *bounds)  # type: ignore[arg-type]
        return tensor

    with ExitStack() as patches:
        for module in _modules_that_sample():
            patches.enter_context(mock.patch.object(module, "make_tensor", make_tensor))
        yield


@cache
def _modules_that_sample() -> list[Any]:
    internal = [module for name, module in sys.modules.items() if name.startswith("torch.testing._internal.")]
    return [module for module in internal if vars(module).get("make_tensor") is torch.testing.make_tensor]
