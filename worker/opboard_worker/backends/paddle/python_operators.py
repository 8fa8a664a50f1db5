"""`core`'s operators that are defined in Python, registered with Paddle as they are with torch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle.jit.sot import psdb
from paddle.static import MetaTensor, register_op


def _described(shape: list[int], dtype: Any) -> Any:
    meta = MetaTensor()
    meta.set_shape(shape)
    meta.set_dtype(dtype)
    return meta


def _like_first(x: Any, y: Any) -> Any:
    return _described(x.shape, x.dtype)


def _without_last_axis(x: Any, y: Any) -> Any:
    return _described(x.shape[:-1], paddle.int32)


def _flattened(x: Any, constant: int) -> Any:
    return _described([int(np.prod(x.shape))], x.dtype)


@register_op(infer_meta=_like_first, input_names=["x", "y"], output_names=["out"])
def add_with_break(x: Any, y: Any) -> Any:
    first = x + 1
    psdb.breakgraph()
    return first + (y + 1)


@register_op(infer_meta=_without_last_axis, input_names=["x", "y"], output_names=["out"])
def sum_in_numpy(x: Any, y: Any) -> Any:
    return paddle.to_tensor((x.numpy().sum(-1) + y.numpy().sum(-1)).astype(np.int32))


@register_op(infer_meta=_flattened, input_names=["x"], output_names=["out"])
def flatten_plus(x: Any, constant: int) -> Any:
    return x.flatten() + constant


PYTHON_OPERATORS: dict[str, Callable[..., Any]] = {
    f"opboard::{operator.__name__}": operator for operator in (add_with_break, sum_in_numpy, flatten_plus)
}
