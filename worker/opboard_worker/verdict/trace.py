"""Watches one call of a function, to learn what kind of computation it is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opboard.measures import FORMATS, Format
from opboard.models import AccuracyClass
from opboard_worker.tensors import format_of, is_inexact
from opboard_worker.trees import leaves, tensors_in
from opboard_worker.verdict import operators

TORCH_NAMESPACES = frozenset({"aten", "prims", "quantized", "_quantized", "onednn", "mkldnn", "mkl"})
_EXITS = frozenset({"numpy", "array", "data_ptr", "dlpack"})
_TRUSTED_PACKAGES = sys.stdlib_module_names | {"torch", "numpy", "optree"}


def step_name(func: Any) -> str:
    return operators.short_name(getattr(getattr(func, "overloadpacket", func), "__name__", ""))


@dataclass
class Trace:
    names: set[str] = field(default_factory=set)
    roundings: list[AccuracyClass] = field(default_factory=list)  # the class of each step that rounds
    chained: bool = False  # something computed on a rounded value
    chained_narrowly: bool = False  # and that value was stored in less than float32
    coarsest: Format | None = None  # of the formats that it rounded to
    narrow_steps: int = 0  # how many of them rounded to less than float32
    longest_sum: int = 1
    has_scalars: bool = False
    is_random: bool = False
    is_tied_to_dtype: bool = False  # so the same calls in float64 are no truth for it
    foreign_code: str | None = None

    @property
    def accuracy(self) -> AccuracyClass:
        if self.chained:
            return "conditioned"
        return max(self.roundings, key=operators.LOOSENESS.index, default="exact")


class Tracer(TorchFunctionMode):
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace
        self.inside_torch = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        generator_state = torch.get_rng_state()
        self.inside_torch = True
        try:
            result = func(*args, **kwargs)
        finally:
            self.inside_torch = False
        self.trace.is_random |= not torch.equal(generator_state, torch.get_rng_state())
        self._record(func, args, kwargs, result)
        return result

    def _record(self, func: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        trace, name = self.trace, step_name(func)
        qualified = getattr(func, "_qualified_op_name", None) or getattr(func, "_name", "")
        if name in _EXITS or ("::" in qualified and qualified.partition("::")[0] not in TORCH_NAMESPACES):
            trace.foreign_code = qualified or f"code that it hands a tensor's memory to (`{func.__name__}`)"
        arguments, outputs = leaves((args, kwargs)), tensors_in(result)
        inputs = [leaf for leaf in arguments if isinstance(leaf, torch.Tensor)]
        if not outputs or not any(map(is_inexact, inputs + outputs)):
            return
        trace.names.add("matrix_norm" if name == "norm" and _needs_singular_values(func, args, kwargs) else name)
        trace.has_scalars |= any(isinstance(leaf, float | complex) or _is_large(leaf) for leaf in arguments)
        reads_bits = name == "view" and any(isinstance(leaf, torch.dtype) for leaf in arguments)
        trace.is_tied_to_dtype |= reads_bits or name == "nextafter"
        accuracy = _class_of_step(name, args, kwargs, inputs, outputs[0])
        # A cast of the result only rounds it once more; a cast to integers can land on either side of a step.
        only_places = accuracy == "exact" and name in operators.MOVES
        if trace.roundings and not (only_places or (name in operators.CASTS and is_inexact(outputs[0]))):
            trace.chained = True
            trace.chained_narrowly |= trace.narrow_steps > 0
        if accuracy != "exact":
            trace.roundings.append(accuracy)
            formats = [format for output in outputs if (format := format_of(output.dtype))]
            trace.coarsest = max(filter(None, [trace.coarsest, *formats]), default=None)
            trace.narrow_steps += any(format.eps > FORMATS["float32"].eps for format in formats)
        if accuracy == "conditioned":
            trace.longest_sum = max(trace.longest_sum, _terms_per_output(name, inputs, outputs[0]))


def _needs_singular_values(norm: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    order = args[1] if len(args) > 1 else kwargs.get("ord", kwargs.get("p"))
    dims = args[2] if len(args) > 2 else kwargs.get("dim")
    of_matrices = args[0].ndim == 2 if dims is None else isinstance(dims, tuple | list) and len(dims) == 2
    return order == "nuc" or (norm is torch.linalg.norm and order in (2, -2) and of_matrices)


def _is_large(leaf: Any) -> bool:
    """Whether it is an integer that bfloat16 may not hold."""
    return isinstance(leaf, int) and abs(leaf) > 256


def _class_of_step(
    name: str, args: Any, kwargs: dict[str, Any], inputs: list[torch.Tensor], output: torch.Tensor
) -> AccuracyClass:
    """The operator's class, unless an argument makes it do more than its name says."""
    if name in operators.CASTS:
        source, target = format_of(inputs[0].dtype), format_of(output.dtype)
        loses = target and not (source and target.eps <= source.eps and target.max >= source.max)
        return "correctly_rounded" if loses else "exact"
    accumulates = name in ("index_put", "put") and args[-1] is True
    if accumulates or kwargs.get("alpha", 1) != 1 or any(map(kwargs.get, ("accumulate", "reduce", "decimals"))):
        return "conditioned"
    if kwargs.get("max_norm") is not None or kwargs.get("rounding_mode") == "trunc":
        return "conditioned"
    is_complex = output.is_complex() or any(tensor.is_complex() for tensor in inputs)
    if is_complex and is_inexact(output) and name not in operators.MOVES | operators.SUMS_OF_TWO | {"neg"}:
        return "conditioned"
    accuracy = operators.accuracy_class(name)
    # Dividing by one number is done by multiplying with its reciprocal.
    by_one_number = len(inputs) == 1 or inputs[-1].ndim == 0 if inputs else False
    if name in ("div", "divide", "true_divide") and (kwargs.get("rounding_mode") or by_one_number):
        return "elementary"
    return accuracy


def _terms_per_output(name: str, inputs: list[torch.Tensor], output: torch.Tensor) -> int:
    """An estimate from above of how many terms were added up for one element."""
    if "conv" in name:
        return max(tensor.numel() for tensor in inputs[1:2] or inputs)
    shrinkage = [tensor.numel() // max(1, output.numel()) for tensor in inputs]
    return max([1, *shrinkage, *(size for tensor in inputs for size in tensor.shape)])


@contextmanager
def tracing(trace: Trace, watch_extensions: bool) -> Iterator[None]:
    """A C++ extension is called past torch's own hooks, so only Python's profiler sees it."""
    tracer = Tracer(trace)

    def on_call(frame: Any, event: str, function: Any) -> None:
        if event == "c_call" and not tracer.inside_torch:
            module = getattr(function, "__module__", None)
            if module and module.partition(".")[0] not in _TRUSTED_PACKAGES:
                trace.foreign_code = f"{module}.{function.__name__}"

    earlier: Callable[..., Any] | None = sys.getprofile()
    if watch_extensions:
        sys.setprofile(on_call)
    try:
        with tracer:
            yield
    finally:
        if watch_extensions:
            sys.setprofile(earlier)
