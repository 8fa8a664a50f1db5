"""Operators defined in Python, each with a declared shape and dtype rule, after Paddle's `static.register_op`."""

import numpy as np
import torch
from torch import Tensor

from opboard_worker.cases.definition import case
from opboard_worker.tensors import Array

_BOUND = 1000  # NaN and overflow have no defined cast to an integer


@torch.library.custom_op("opboard::add_with_break", mutates_args=())
def add_with_break(x: Tensor, y: Tensor) -> Tensor:
    first = x + 1
    torch._dynamo.graph_break()
    return (first + (y + 1)).contiguous()


@torch.library.custom_op("opboard::sum_in_numpy", mutates_args=())
def sum_in_numpy(x: Tensor, y: Tensor) -> Tensor:
    return torch.from_numpy(_sums(x.numpy(force=True), y.numpy(force=True))).contiguous().to(x.device)


@torch.library.custom_op("opboard::flatten_plus", mutates_args=())
def flatten_plus(x: Tensor, constant: int) -> Tensor:
    return x.flatten() + constant


add_with_break.register_fake(lambda x, y: x.new_empty(x.shape))
sum_in_numpy.register_fake(lambda x, y: x.new_empty(x.shape[:-1], dtype=torch.int32))
flatten_plus.register_fake(lambda x, constant: x.new_empty(x.numel()))


def _sums(x: Array, y: Array) -> Array:
    return np.asarray(x.sum(-1) + y.sum(-1)).astype(np.int32)


case(
    op="python_op",
    name="graph_break_inside",
    inputs=lambda make: (make.tensor(2, 3, 4), make.tensor(2, 3, 4)),
    reference=lambda x, y: (x + 1) + (y + 1),
)(lambda x, y: add_with_break(x, y))

case(
    op="python_op",
    name="numpy_inside",
    inputs=lambda make: [make.tensor(7, 8, 9, low=-_BOUND, high=_BOUND) for _ in range(2)],
    numpy_reference=_sums,
)(lambda x, y: sum_in_numpy(x, y))

# Python hashes -1 and -2 alike, so a cache keyed by hash answers the second call with the first.
case(
    op="python_op",
    name="constants_of_equal_hash",
    inputs=lambda make: (make.tensor(4, 5, 6), -1),
    steps=[lambda x, constant: (x, -2)],
    reference=lambda x, constant: x.flatten() + constant,
)(lambda x, constant: flatten_plus(x, constant))

case(
    op="python_op",
    name="composed",
    inputs=lambda make: [make.tensor(2, 3, 4, low=-_BOUND, high=_BOUND) for _ in range(2)],
    numpy_reference=lambda x, y: ((x + 1) + (y + 1)) * 100 + _sums(x, y)[..., None],
)(lambda x, y: add_with_break(x, y) * 100 + sum_in_numpy(x, y).unsqueeze(-1))
