"""Single operators against a NumPy target, as CINN's operator tester has them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from opboard_worker.cases.definition import case
from opboard_worker.tensors import Array

_FLOATS = ("float32", "float16", "bfloat16")
_EPSILON = 1e-5


def _target(
    op: str,
    name: str,
    shapes: list[tuple[int, ...]],
    fn: Callable[..., Any],
    target: Callable[..., Any],
    **options: Any,
) -> None:
    case(
        op=op,
        name=name,
        dtypes=_FLOATS,
        inputs=lambda make: [make.tensor(shape) for shape in shapes],
        numpy_reference=target,
        **options,
    )(fn)


def _windows(images: Array, size: int, stride: int, filler: float) -> Array:
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=filler)
    return sliding_window_view(padded, (size, size), axis=(2, 3))[:, :, ::stride, ::stride]


def _standardized(x: Array, axes: tuple[int, ...]) -> Any:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + _EPSILON)


_target("add", "broadcast_row", [(33, 67), (67,)], torch.add, np.add)
_target("relu", "matrix", [(33, 67)], torch.relu, lambda x: np.maximum(x, 0))
_target("sigmoid", "matrix", [(33, 67)], torch.sigmoid, special.expit)
_target("softmax", "rows", [(32, 257)], lambda x: x.softmax(-1), lambda x: special.softmax(x, -1))
_target("matmul", "33x129_by_129x67", [(33, 129), (129, 67)], torch.matmul, np.matmul)
_target("sum", "rows", [(16, 1027)], lambda x: x.sum(-1), lambda x: x.sum(-1))
_target("sum", "columns", [(1027, 19)], lambda x: x.sum(0), lambda x: x.sum(0))
_target(
    "conv2d",
    "3x3_stride2_padded",
    [(2, 8, 17, 19), (7, 8, 3, 3)],
    lambda images, filters: F.conv2d(images, filters, stride=2, padding=1),
    lambda images, filters: np.einsum("nchwij,ocij->nohw", _windows(images, 3, 2, 0.0), filters),
)
_target(
    "max_pool2d",
    "3x3_stride2_values_only",
    [(2, 5, 17, 19)],
    lambda images: F.max_pool2d(images, 3, stride=2, padding=1, return_indices=True),
    lambda images: _windows(images, 3, 2, -np.inf).max((-2, -1)),
    outputs=0,
)
_target(
    "batch_norm",
    "training",
    [(4, 5, 9, 11), (5,), (5,)],
    lambda x, scale, shift: F.batch_norm(x, None, None, scale, shift, training=True, eps=_EPSILON),
    lambda x, scale, shift: _standardized(x, (0, 2, 3)) * scale[:, None, None] + shift[:, None, None],
)
_target(
    "layer_norm",
    "rows",
    [(32, 259), (259,), (259,)],
    lambda x, scale, shift: F.layer_norm(x, (259,), scale, shift, _EPSILON),
    lambda x, scale, shift: _standardized(x, (-1,)) * scale + shift,
)
