"""NativeRT's quantized kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opboard_worker.cases.definition import case
from opboard_worker.inputs.make import Make
from opboard_worker.tensors import Array

_ops = torch.ops.quantized
_ROWS, _ROW_BYTES, _BAGS = 16, 32, 10


def _dequantized(packed: Array, bits: int) -> Array:
    """Each row holds its codes, then a scale and a bias: float32 after bytes, float16 after nibbles."""
    trailer = np.dtype(np.float32 if bits == 8 else np.float16)
    codes, factors = np.split(np.ascontiguousarray(packed), [-2 * trailer.itemsize], axis=1)
    scale, bias = np.ascontiguousarray(factors).view(trailer).astype(np.float64).T
    if bits == 4:
        codes = np.stack([codes & 15, codes >> 4], axis=-1).reshape(len(codes), -1)
    return np.asarray(codes * scale[:, None] + bias[:, None])


def _embedding_bag(kind: str, bits: int, columns: int) -> None:
    op = f"embedding_bag_{kind}_rowwise_offsets"

    def inputs_with(table: Callable[[Make], Tensor]) -> Callable[[Make], tuple[Tensor, ...]]:
        def inputs(make: Make) -> tuple[Tensor, ...]:
            lengths = make.integers(_BAGS, high=16)
            offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).int()
            count = int(offsets[-1])
            return table(make), make.integers(count, high=_ROWS, dtype="int32"), offsets, make.tensor(count)

        return inputs

    def bags(table: Tensor, indices: Tensor, offsets: Tensor, scales: Tensor) -> Any:
        return getattr(_ops, op)(table, indices, offsets, False, 0, False, scales, None, True)

    def summed(table: Array, indices: Array, offsets: Array, scales: Array) -> Array:
        rows = _dequantized(table, bits)[indices] * scales[:, None]
        return np.stack([bag.sum(0) for bag in np.split(rows, offsets[1:-1])])

    random_bytes = inputs_with(lambda make: make.integers(_ROWS, _ROW_BYTES, high=256, dtype="uint8"))
    case(op=f"quantized.{op}", name="random_bytes", inputs=random_bytes, profiles=[])(bags)
    case(
        op=f"quantized.{op}",
        name="prepacked",
        inputs=inputs_with(lambda make: make.tensor(_ROWS, columns)),
        prepare=lambda table, *rest: (getattr(_ops, f"embedding_bag_{kind}_prepack")(table.contiguous()), *rest),
        numpy_reference=summed,
        profiles=["positive", "small"],
    )(bags)


_embedding_bag("byte", bits=8, columns=_ROW_BYTES - 8)
_embedding_bag("4bit", bits=4, columns=2 * (_ROW_BYTES - 4))


@case(op="quantized.embedding_bag_byte_prepack", inputs=lambda make: make.tensor(8, 16))
def prepack(table: Tensor) -> Any:
    return _ops.embedding_bag_byte_prepack(table)


@case(
    op="quantized.embedding_bag_byte_unpack",
    inputs=lambda make: make.tensor(8, 16),
    prepare=lambda table: _ops.embedding_bag_byte_prepack(table.contiguous()),
    numpy_reference=lambda packed: _dequantized(packed, bits=8),
)
def after_prepack(packed: Tensor) -> Any:
    return _ops.embedding_bag_byte_unpack(packed)


def _linear(name: str, scale: float, zero_points: tuple[int, int], output_scale: float, output_zero_point: int) -> None:
    def quantize(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        return (
            torch.quantize_per_tensor(x, scale, zero_points[0], torch.quint8),
            torch.quantize_per_tensor(weight, scale, zero_points[1], torch.qint8),
        )

    def linear(x: Tensor, weight: Tensor) -> Any:
        return _ops.linear(x, _ops.linear_prepack(weight), output_scale, output_zero_point).dequantize()

    case(
        op="quantized.linear",
        name=name,
        dtypes=["quint8"],
        inputs=lambda make: [make.tensor(3, 2, dtype="float32") for _ in range(2)],
        prepare=quantize,
    )(linear)


_linear("coarse_scales", 2.0, (3, 3), 1.0, 1)
_linear("fine_scales", 1 / 16, (64, 0), 1 / 16, 128)
