"""Samples that find what OpInfo's own are too small and tame for."""

import hashlib
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from opboard_worker.cases.opinfo.samples import Free, Sample
from opboard_worker.tensors import format_of, is_inexact
from opboard_worker.trees import tensors_in
from opboard_worker.verdict import operators

_MATRIX = (35, 67)  # whole vectors and a tail, by rows and as one run
_PAST_A_VECTOR = 67
_LONG = 4099
_MOST_ELEMENTS = 70_000
_GROWN_PER_SIZE = 4
_TRIES_PER_SIZE = 16
# These check no sizes or pivots, so a sample that no longer fits corrupts memory instead of raising.
_TRUSTS_ITS_ARGUMENTS = re.compile(
    r"^_[a-z]|^native_|backward|ldl_solve|lu_solve|lu_unpack|unpool|ctc_loss|householder"
)
_NEEDS_UNIQUE_INDICES = frozenset({"index_copy", "index_put", "put", "scatter"})
_QUADRATIC = frozenset({"corrcoef", "cov", "linear_cross_entropy", "multilabel_margin_loss"})


def elementwise(
    samples: list[Sample], op: str, arity: int, dtype: torch.dtype, differentiable: bool
) -> Iterator[Sample]:
    """For each set of attributes that the samples show: large operands, in the domain and over all values."""
    seen = set()
    for sample in samples:
        operands, rest = sample.args[:arity], Sample(sample.args[arity:], sample.kwargs)
        is_usable = len(operands) == arity and all(isinstance(each, Free | torch.Tensor) for each in operands)
        if not is_usable or rest.operands or rest.describe(dtype) in seen:
            continue
        seen.add(rest.describe(dtype))
        anywhere = [Free(_MATRIX, each.dtype, requires_grad=differentiable) for each in operands]
        within = [replace(each, shape=_MATRIX) for each in operands if isinstance(each, Free)]
        is_bounded = len(within) == arity and any((each.low, each.high) != (None, None) for each in within)
        # Outside its domain an elementary function gives NaN; what the others give there is not defined.
        is_total = not is_bounded or operators.accuracy_class(op) != "conditioned"
        choices: list[tuple[str, list[Any]]] = [("", anywhere)] * is_total + [("", within)] * is_bounded
        is_quick = operators.short_name(op) not in operators.MODERATE_ONLY
        if is_total and is_quick and arity == 1 and dtype.itemsize == 2 and dtype.is_floating_point:
            choices.append(("every bit pattern", [torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)]))
        if is_total and arity == 2 and not rest.args:
            choices += [("", [anywhere[0], other]) for other in _second_operands(dtype)]
        for label, chosen in choices:
            yield Sample((*chosen, *rest.args), rest.kwargs, label, is_large=True)


def _second_operands(dtype: torch.dtype) -> list[Any]:
    """Numbers that compilers fold, a row to broadcast, and dtypes that promotion has to settle."""
    wider = torch.float64 if dtype == torch.float32 else torch.float32
    return [0, 1, 2, -2.5, Free(_MATRIX[1:], dtype), Free(_MATRIX, wider), Free(_MATRIX, torch.int32, -4, 5)]


def grown(samples: list[Sample], op: str, dtype: torch.dtype, accepts: Callable[[Sample], bool]) -> Iterator[Sample]:
    """Samples with one size made larger in every operand that has it, where the operator accepts that."""
    if _TRUSTS_ITS_ARGUMENTS.search(op) or op in _NEEDS_UNIQUE_INDICES:
        return
    # A hash picks them, so that a sample that torch adds displaces few.
    ranked = sorted(samples, key=lambda sample: hashlib.blake2b(sample.describe(dtype).encode()).digest())
    stays_short = operators.short_name(op) in operators.FINITE_ONLY | operators.MODERATE_ONLY | _QUADRATIC
    for size in (_PAST_A_VECTOR,) if stays_short or op.startswith(("conv", "fractional")) else (_PAST_A_VECTOR, _LONG):
        candidates = (larger for sample in ranked for larger in _with_size(sample, size))
        tried = (larger for larger, _ in zip(candidates, range(_TRIES_PER_SIZE), strict=False) if accepts(larger))
        yield from (larger for larger, _ in zip(tried, range(_GROWN_PER_SIZE), strict=False))


def is_affordable(fn: Callable[..., Any], sample: Sample) -> bool:
    """Whether its output is small enough, found without computing it."""
    shapes_only = sample.mapped(lambda each: torch.empty(each.shape, dtype=each.dtype, device="meta"))
    try:
        outputs = tensors_in(fn(shapes_only.args, shapes_only.kwargs))
    except Exception:
        return True  # its shape depends on its values, or the real call will refuse it too
    return len(outputs) <= 2 * _PAST_A_VECTOR and sum(output.numel() for output in outputs) <= 4 * _MOST_ELEMENTS


def _with_size(sample: Sample, size: int) -> Iterator[Sample]:
    shapes = [tuple(operand.shape) for operand in sample.operands]
    if not shapes or not shapes[0] or any(0 in shape for shape in shapes):
        return
    for old in dict.fromkeys((shapes[0][-1], shapes[0][0])):
        for last_only in (False, True) if shapes[0].count(old) > 1 else (False,):
            new_shapes = {shape: _replaced(shape, old, size, last_only) for shape in shapes}
            can_grow = all(_can_grow(each) or old not in each.shape for each in sample.operands)
            if 1 < old < size and can_grow and max(map(math.prod, new_shapes.values())) <= _MOST_ELEMENTS:
                larger = sample.mapped(lambda each: _resized(each, new_shapes[tuple(each.shape)]))  # noqa: B023
                yield replace(larger, is_large=True)
                break


def _replaced(shape: tuple[int, ...], old: int, new: int, last_only: bool) -> tuple[int, ...]:
    places = [dim for dim, size in enumerate(shape) if size == old]
    return tuple(new if dim in (places[-1:] if last_only else places) else size for dim, size in enumerate(shape))


def _can_grow(operand: Any) -> bool:
    """Repeating labels and masks leaves them valid; repeating a structured matrix does not."""
    return isinstance(operand, Free) or (operand.layout == torch.strided and not is_inexact(operand))


def _resized(operand: Any, shape: tuple[int, ...]) -> Any:
    if isinstance(operand, Free):
        return replace(operand, shape=shape)
    for dim, size in enumerate(shape):
        operand = torch.cat([operand] * math.ceil(size / operand.shape[dim]), dim).narrow(dim, 0, size)
    return operand.clone(memory_format=torch.contiguous_format)


def realistic(op: str, dtype: torch.dtype, differentiable: bool) -> Iterator[Sample]:
    """Large windows, many channels and long rows, whose sizes are tied to attributes and so cannot just be grown."""
    if format_of(dtype) is None:
        return

    def x(*shape: int, low: float | None = None, high: float | None = None) -> Free:
        return Free(shape, dtype, low, high, differentiable)

    def call(*args: Any, **kwargs: Any) -> Sample:
        return Sample(args, kwargs, is_large=True)

    dims = int(op[-2]) if op[-2:] in ("1d", "2d", "3d") else 0
    side = (0, 1031, 35, 13)[dims]
    image = x(2, 19 if dims == 1 else 5, *[side] * dims)
    if op.startswith(("avg_pool", "max_pool")):
        yield call(image, side - 2, 1)
        yield call(image, 4, 2, ceil_mode=True)
        yield call(image, 3, 2, 1, ceil_mode=True)
    elif op.startswith(("adaptive_avg_pool", "adaptive_max_pool")):
        yield from (call(image, [size] * dims) for size in (1, 3))
    elif op.startswith("conv") and dims:
        for channels, window in ((5, 3), (34, 3), (4, 7)):
            filters = (channels, 7) if "transpose" in op else (7, channels)
            yield call(x(2, channels, *[side // 2 + 1] * dims), x(*filters, *[window] * dims), stride=2, padding=1)
    elif op in ("layer_norm", "rms_norm"):
        yield call(x(5, _LONG), (_LONG,), x(_LONG))
    elif op == "group_norm":
        yield call(x(2, 6, 35, 67), 2, x(6), x(6))
    elif op == "batch_norm":
        yield call(x(4, 19, 17, 19), None, None, x(19), x(19), training=True)
    elif op in ("cross_entropy", "nll_loss"):
        yield from (call(x(rows, classes), torch.arange(rows) % classes) for rows, classes in ((16411, 4), (5, _LONG)))
    elif op == "grid_sample":
        for mode in ("bilinear", "bicubic"):
            yield call(x(1, 2, 5, 515), x(1, 7, 19, 2, low=-1, high=1), mode=mode, align_corners=False)
    elif op == "interpolate":
        yield from (call(x(1, 2, 5, 515), size=(7, 771), mode=mode) for mode in ("bilinear", "bicubic", "area"))
    elif op == "scaled_dot_product_attention":
        yield from (call(*(x(1, 2, 131, 40) for _ in range(3)), is_causal=causal) for causal in (False, True))
