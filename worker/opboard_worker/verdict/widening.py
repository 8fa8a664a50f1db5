"""Makes a function compute in float64 throughout, whatever dtypes its code names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from opboard.measures import FORMATS, Format
from opboard_worker.tensors import format_of, is_inexact, is_plain, widest
from opboard_worker.trees import map_leaves, tensors_in
from opboard_worker.verdict import independent, operators
from opboard_worker.verdict.trace import step_name

_CAST_METHODS = {"float": torch.float32, "half": torch.float16, "bfloat16": torch.bfloat16, "cfloat": torch.complex64}


class Undefined(Exception):
    """The inputs lie where the computation has no defined result."""


class Widening(TorchFunctionMode):
    """`precision` is that of the case's inputs: a cast to anything coarser is meant to round, and stays.

    With `scalars_as`, Python numbers are first rounded to that dtype, as a kernel may do.
    """

    def __init__(self, precision: Format, scalars_as: torch.dtype | None = None) -> None:
        super().__init__()
        self._precision = precision
        self._scalars_as = scalars_as
        self.was_independent = False
        # For each tensor of indices whose ties may fall either way: itself, what it indexes, and along which dim.
        self.tied_indices: list[tuple[torch.Tensor, torch.Tensor, int]] = []

    @contextmanager
    def active(self) -> Iterator[None]:
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            with self:
                yield
        finally:
            torch.set_default_dtype(default)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = step_name(func)
        args = [self._argument(name, arg) for arg in args]
        kwargs = {key: self._argument(name, value) for key, value in (kwargs or {}).items()}
        if name in _CAST_METHODS and not func.__name__.startswith("__"):
            func, args = torch.Tensor.to, [args[0], self._argument("to", _CAST_METHODS[name])]
        kwargs |= self._defaults_that_follow_the_dtype(name, len(args), kwargs)
        try:
            result = func(*args, **kwargs)
        except RuntimeError:
            # A tensor that the function holds itself, or rounded on purpose, has met a widened one.
            if all(tensor.dtype == widest(tensor.dtype) for tensor in tensors_in((args, kwargs))):
                raise
            args, kwargs = map_leaves(_widened, (args, kwargs))
            result = func(*args, **kwargs)
        if name in operators.CASTS:
            _check_cast(args[0], result)
        elif name in operators.ANY_TIED_INDEX and not kwargs.get("stable"):
            self._note_indices(name, args, kwargs, result)
        elif isinstance(result, torch.Tensor):
            self._correct(name, args, kwargs, result)
        return result

    def _defaults_that_follow_the_dtype(self, name: str, positional: int, kwargs: dict[str, Any]) -> dict[str, float]:
        defaults = {
            "rms_norm": [(3, "eps", min(self._precision.eps, FORMATS["float32"].eps))],
            "nan_to_num": [(2, "posinf", self._precision.max), (3, "neginf", -self._precision.max)],
        }.get(name, ())
        return {key: value for position, key, value in defaults if positional <= position and kwargs.get(key) is None}

    def _argument(self, name: str, value: Any) -> Any:
        if isinstance(value, torch.dtype) and name != "view":
            format = format_of(value)
            return widest(value) if format and format.eps <= self._precision.eps else value
        is_operand = isinstance(value, float) or (type(value) is int and name in operators.CORRECTLY_ROUNDED)
        if self._scalars_as and is_operand:
            return torch.tensor(value, dtype=torch.float64).to(self._scalars_as).item()
        return value

    def _note_indices(self, name: str, args: list[Any], kwargs: dict[str, Any], result: Any) -> None:
        position = operators.ANY_TIED_INDEX[name]
        dim = kwargs.get("dim", args[position] if len(args) > position else -1)
        if args and args[0].ndim and (isinstance(result, tuple) or name == "argsort"):
            self.tied_indices.append((result[1] if isinstance(result, tuple) else result, args[0].detach(), dim))

    def _correct(self, name: str, args: list[Any], kwargs: dict[str, Any], result: torch.Tensor) -> None:
        """Put an independent result in the place of torch's. Autograd still sees torch's operator."""
        has_no_wider_type = self._precision == FORMATS["float64"] or not is_inexact(result)
        if not (name in independent.ELEMENTWISE or (has_no_wider_type and name in independent.REDUCING)):
            return
        tensors = [result, *tensors_in(args)]
        in_place = any(result is arg for arg in args)
        if in_place or not all(is_plain(t) and t.dtype == widest(t.dtype) and not t.is_complex() for t in tensors):
            return
        arrays = [arg.numpy(force=True) if isinstance(arg, torch.Tensor) else arg for arg in args]
        ours = result.numpy(force=True)
        better = independent.compute(name, arrays, {k: v for k, v in kwargs.items() if v is not None}, ours)
        if better is not None:
            np.copyto(ours, better)
            self.was_independent = True


def _widened(leaf: Any) -> Any:
    return leaf.to(widest(leaf.dtype)) if isinstance(leaf, torch.Tensor) else leaf


def _check_cast(source: Any, result: Any) -> None:
    if not (isinstance(source, torch.Tensor) and isinstance(result, torch.Tensor)):
        return
    if is_inexact(source) and not is_inexact(result) and result.dtype != torch.bool:
        limits, values = torch.iinfo(result.dtype), source.real.double()
        if not ((values > limits.min - 1.0) & (values < limits.max + 1.0)).all():
            raise Undefined(f"it casts a value that {result.dtype} does not hold")
