"""Each ATen operator that Paddle has, as a call of Paddle's API.

An entry takes the arguments of the ATen schema, under its names. One that it leaves out is unsupported: nothing is
rebuilt from other operators to make up for what Paddle lacks.
"""

import operator
from collections.abc import Callable
from typing import Any

import paddle
import paddle.nn.functional as F

from opboard_worker.backends.base import Unsupported
from opboard_worker.backends.paddle.python_operators import PYTHON_OPERATORS

Entry = Callable[..., Any]


def _only(holds: bool, what: str) -> None:
    if not holds:
        raise Unsupported(f"Paddle's counterpart takes no {what}")


def _renamed(module: Any, text: str) -> dict[str, Entry]:
    """From words that are `name`, or `aten_name=paddle_name`."""
    return {word.partition("=")[0]: getattr(module, word.rpartition("=")[2]) for word in text.split()}


def _unary(fn: Entry) -> Entry:
    return lambda x: fn(x)


def _on_tensors(fn: Entry) -> Entry:
    def entry(x: Any, y: Any) -> Any:
        like = y if isinstance(x, int | float) else x
        return fn(*(paddle.full([], z, like.dtype) if isinstance(z, int | float) else z for z in (x, y)))

    return entry


def _without_alpha(fn: Entry) -> Entry:
    def entry(x: Any, y: Any, alpha: float = 1) -> Any:
        _only(alpha == 1, "alpha")
        return fn(x, y)

    return entry


def _div(x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    _only(rounding_mode is None, "rounding_mode")
    return x / y


def _cast(x: Any, dtype: Any = None, non_blocking: bool = False, copy: bool = False) -> Any:
    return x.clone() if dtype is None else paddle.cast(x, dtype)


def _axes(dim: Any) -> Any:
    """To ATen an empty list means all."""
    return None if dim == [] else dim


def _reduction(fn: Entry) -> Entry:
    def entry(x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
        return fn(x if dtype is None else paddle.cast(x, dtype), axis=_axes(dim), keepdim=keepdim and x.ndim > 0)

    return entry


def _spread(fn: Entry) -> Entry:
    def entry(x: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None) -> Any:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        _only(correction in (None, 0, 1), "other correction than 0 or 1")
        return fn(x, axis=_axes(dim), unbiased=unbiased and correction != 0, keepdim=keepdim)

    return entry


def _along(fn: Entry) -> Entry:
    return lambda x, dim, dtype=None: fn(x if dtype is None else paddle.cast(x, dtype), dim)


def _range(x: Any, dim: int, start: int | None, end: int | None, step: int) -> tuple[list[int], ...]:
    return [dim % x.ndim], *([bound] for bound in slice(start, end, step).indices(x.shape[dim]))


def _slice(x: Any, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Any:
    axes, starts, ends, steps = _range(x, dim, start, end, step)
    return paddle.slice(x, axes, starts, ends) if step == 1 else paddle.strided_slice(x, axes, starts, ends, steps)


def _narrow(x: Any, dim: int, start: int, length: int) -> Any:
    _only(isinstance(start, int), "tensor as start")
    start += x.shape[dim] * (start < 0)
    return _slice(x, dim, start, start + length)


def _split(x: Any, size: int | list[int], dim: int = 0) -> Any:
    if isinstance(size, int):
        whole, rest = divmod(x.shape[dim], size or 1)
        size = [size] * whole + [rest] * (rest > 0 or whole == 0)
    return paddle.split(x, size, dim)


def _tensor_split(x: Any, sections: Any, dim: int = 0) -> Any:
    _only(isinstance(sections, int | list), "tensor of indices")
    return paddle.tensor_split(x, sections, dim)


def _reshape(x: Any, shape: Any) -> Any:
    _only(isinstance(shape, list), "dtype")
    _only(0 not in shape, "size of 0, which to Paddle means the input's size")
    return paddle.reshape(x, shape)


def _transpose(x: Any, first: int, second: int) -> Any:
    order = list(range(x.ndim))
    if order:
        order[first], order[second] = order[second], order[first]
    return paddle.transpose(x, order)


def _sizes(value: Any, count: int = 2) -> list[int]:
    """ATen lets one number stand for all."""
    sizes = [value] if isinstance(value, int) else list(value)
    return sizes * count if len(sizes) == 1 else sizes


def _convolution(fn: Entry, rank: int) -> Entry:
    def entry(
        x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
    ) -> Any:
        _only(x.ndim == rank + 2, "input without a batch")
        _only(not isinstance(padding, str), "padding by name, in torch's sense")
        return fn(x, weight, bias, _sizes(stride, rank), _sizes(padding, rank), _sizes(dilation, rank), groups)

    return entry


def _max_pool2d(with_indices: bool) -> Entry:
    def entry(x: Any, size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False) -> Any:
        _only(x.ndim == 4, "input without a batch")
        _only(_sizes(dilation) == [1, 1], "dilation")
        _only(not ceil_mode, "ceil_mode in torch's sense")
        pooled = F.max_pool2d(x, _sizes(size), _sizes(stride or size), _sizes(padding), return_mask=with_indices)
        return (pooled[0], paddle.cast(pooled[1], "int64")) if with_indices else pooled

    return entry


def _avg_pool2d(
    x: Any, size: Any, stride: Any = (), padding: Any = 0, ceil_mode: bool = False, count_include_pad: bool = True
) -> Any:
    _only(x.ndim == 4, "input without a batch")
    _only(not ceil_mode, "ceil_mode in torch's sense")
    return F.avg_pool2d(x, _sizes(size), _sizes(stride or size), _sizes(padding), exclusive=not count_include_pad)


def _adaptive_avg_pool2d(x: Any, size: list[int]) -> Any:
    _only(x.ndim == 4, "input without a batch")
    return F.adaptive_avg_pool2d(x, size)


def _index_select(x: Any, dim: int, index: Any) -> Any:
    _only(x.ndim > 0 and index.ndim > 0, "0-dimensional operand")
    return paddle.index_select(x, index, dim)


def _batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, momentum: float, eps: float, cudnn: bool
) -> Any:
    _only(not (training and mean is not None), "running statistics of torch's to update")
    if mean is None:
        mean, variance = (paddle.full([x.shape[1]], value, x.dtype) for value in (0, 1))
    return F.batch_norm(x, mean, variance, weight, bias, training, 1 - momentum, eps)


def _layer_norm(x: Any, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, cudnn: bool = True) -> Any:
    _only(len(shape) < x.ndim, "input without a batch")
    return F.layer_norm(x, shape, *(z if z is None else paddle.flatten(z) for z in (weight, bias)), epsilon=eps)


def _embedding(weight: Any, indices: Any, padding_idx: int = -1) -> Any:
    _only(padding_idx == -1, "padding_idx in torch's sense")
    return F.embedding(indices, weight)


def _addmm(bias: Any, x: Any, y: Any, beta: float = 1, alpha: float = 1) -> Any:
    _only(bias.ndim > 0, "0-dimensional input")
    return paddle.addmm(bias, x, y, beta=beta, alpha=alpha)


def _gather(x: Any, dim: int, index: Any) -> Any:
    _only(x.ndim == index.ndim > 0, "0-dimensional operand")
    return paddle.take_along_axis(x, index, dim, broadcast=False)


def _where(condition: Any, x: Any, y: Any) -> Any:
    _only(not any(isinstance(z, int | float) for z in (x, y)) and x.dtype == y.dtype, "mixed types")
    return paddle.where(condition, x, y)


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    _only(all(isinstance(bound, int | float | None) for bound in (min, max)), "tensor of bounds")
    return paddle.clip(x, min, max)


# Torch first casts their operands to the type of the result.
PROMOTING: dict[str, Entry] = {
    **{
        name: _unary(fn)
        for name, fn in _renamed(
            paddle,
            """acos acosh asin asinh atan atanh cos cosh deg2rad digamma erf erfinv exp expm1 i0 lgamma log log10 log1p
            log2 rad2deg reciprocal rsqrt sin sinc sinh sqrt square tan tanh special_i0e=i0e special_i1=i1
            special_i1e=i1e""",
        ).items()
    },
    "sigmoid": _unary(F.sigmoid),
    "add": _without_alpha(operator.add),
    "sub": _without_alpha(operator.sub),
    "rsub": _without_alpha(lambda x, y: y - x),
    "mul": lambda x, y: x * y,
    "div": _div,
    "true_divide": _div,
    "clamp": _clamp,
    "lerp": lambda x, y, weight: paddle.lerp(x, y, weight),
    "cumsum": _along(paddle.cumsum),
    "cumprod": _along(paddle.cumprod),
    "prod": _reduction(paddle.prod),
    **{
        name: _on_tensors(fn)
        for name, fn in _renamed(
            paddle,
            """atan2 bitwise_and bitwise_or bitwise_xor copysign floor_divide fmax fmin gcd heaviside hypot lcm
            logaddexp maximum minimum nextafter pow remainder""",
        ).items()
    },
}

# Torch first casts their operands to a common type.
COMPARING: dict[str, Entry] = {
    name: _on_tensors(fn)
    for name, fn in _renamed(
        paddle,
        """eq=equal ne=not_equal lt=less_than le=less_equal gt=greater_than ge=greater_equal logical_and logical_or
        logical_xor""",
    ).items()
}

_PLAIN: dict[str, Entry] = {
    **{
        name: _unary(fn)
        for name, fn in (
            _renamed(paddle, "abs bitwise_not ceil clone floor frac isfinite isinf isnan logical_not neg round sign")
            | _renamed(paddle, "signbit t trunc ones_like zeros_like alias=assign contiguous=assign")
            | _renamed(F, "hardswish mish relu relu6 selu silu log_sigmoid")
            | _renamed(paddle.linalg, "linalg_det=det linalg_inv=inv linalg_cholesky=cholesky")
        ).items()
    },
    # Activations
    "celu": lambda x, alpha=1.0: F.celu(x, alpha),
    "elu": lambda x, alpha=1.0: F.elu(x, alpha),
    "gelu": lambda x, approximate="none": F.gelu(x, approximate == "tanh"),
    "glu": lambda x, dim=-1: F.glu(x, dim),
    "hardshrink": lambda x, lambd=0.5: F.hardshrink(x, lambd),
    "hardsigmoid": lambda x: F.hardsigmoid(x, 1 / 6),
    "hardtanh": lambda x, min_val=-1.0, max_val=1.0: F.hardtanh(x, min_val, max_val),
    "leaky_relu": lambda x, negative_slope=0.01: F.leaky_relu(x, negative_slope),
    "softplus": lambda x, beta=1, threshold=20: F.softplus(x, beta, threshold),
    "softshrink": lambda x, lambd=0.5: F.softshrink(x, lambd),
    "softmax": _along(F.softmax),
    "log_softmax": _along(F.log_softmax),
    # Reductions
    **{name: _reduction(fn) for name, fn in _renamed(paddle, "amax amin argmax argmin logsumexp mean sum").items()},
    "std": _spread(paddle.std),
    "var": _spread(paddle.var),
    "topk": lambda x, k, dim=-1, largest=True, sorted=True: paddle.topk(x, k, dim, largest, sorted),
    "argsort": lambda x, dim=-1, descending=False, stable=False: paddle.argsort(x, dim, descending, stable),
    "trace": lambda x: paddle.trace(x),
    # Products and layers
    **{name: _on_tensors(fn) for name, fn in _renamed(paddle, "bmm dot kron matmul mm mv outer").items()},
    "addmm": _addmm,
    "linear": lambda x, weight, bias=None: F.linear(x, paddle.t(weight), bias),
    "conv1d": _convolution(F.conv1d, 1),
    "conv2d": _convolution(F.conv2d, 2),
    "conv3d": _convolution(F.conv3d, 3),
    "max_pool2d": _max_pool2d(with_indices=False),
    "max_pool2d_with_indices": _max_pool2d(with_indices=True),
    "avg_pool2d": _avg_pool2d,
    "adaptive_avg_pool2d": _adaptive_avg_pool2d,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "embedding": _embedding,
    # Moving values
    "_to_copy": _cast,
    "to": _cast,
    "item": lambda x: paddle.assign(x),
    "view": _reshape,
    "reshape": _reshape,
    "flatten": lambda x, start_dim=0, end_dim=-1: paddle.flatten(x, start_dim, end_dim),
    "permute": lambda x, dims: paddle.transpose(x, [dim % x.ndim for dim in dims]),
    "transpose": _transpose,
    "squeeze": lambda x, dim=None: x if dim == [] else paddle.squeeze(x, dim),
    "unsqueeze": lambda x, dim: paddle.unsqueeze(x, dim),
    "expand": lambda x, size: paddle.expand(x, size),
    "repeat": lambda x, repeats: paddle.tile(x, repeats),
    "flip": lambda x, dims: paddle.flip(x, dims),
    "roll": lambda x, shifts, dims=(): paddle.roll(x, shifts, dims or None),
    "tril": lambda x, diagonal=0: paddle.tril(x, diagonal),
    "triu": lambda x, diagonal=0: paddle.triu(x, diagonal),
    "diagonal": lambda x, offset=0, dim1=0, dim2=1: paddle.diagonal(x, offset, dim1, dim2),
    "cat": lambda tensors, dim=0: paddle.concat(tensors, dim),
    "stack": lambda tensors, dim=0: paddle.stack(tensors, dim),
    "unbind": lambda x, dim=0: paddle.unbind(x, dim),
    "split": _split,
    "split_with_sizes": _split,
    "tensor_split": _tensor_split,
    "slice": _slice,
    "narrow": _narrow,
    "select": lambda x, dim, index: paddle.squeeze(_narrow(x, dim, index, 1), dim),
    "slice_scatter": lambda x, src, dim=0, start=None, end=None, step=1: paddle.slice_scatter(
        x, src, *_range(x, dim, start, end, step)
    ),
    "index_select": _index_select,
    "gather": _gather,
    "where": _where,
    "masked_fill": lambda x, mask, value: paddle.masked_fill(x, mask, value),
    "bucketize": lambda x, boundaries, out_int32=False, right=False: paddle.bucketize(x, boundaries, out_int32, right),
}

TABLE: dict[str, Entry] = {
    **{f"aten::{name}": entry for name, entry in (PROMOTING | COMPARING | _PLAIN).items()},
    **PYTHON_OPERATORS,
}
