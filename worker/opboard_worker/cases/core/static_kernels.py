"""The operators for which PyTorch's NativeRT has static kernels."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from torch import Tensor

from opboard_worker.cases.definition import case
from opboard_worker.inputs.make import Make
from opboard_worker.tensors import dtype_name

_FLOATS = ("float32", "float16", "bfloat16")


def _bags(make: Make) -> tuple[Tensor, ...]:
    indices = make.integers(20, high=10)
    indices[3] = 1  # the padding index
    return make.tensor(10, 3), indices, torch.arange(0, 21, 5), make.tensor(20)


def _embedding_bag(padding_idx: int | None) -> None:
    def all_outputs(weight: Tensor, indices: Tensor, offsets: Tensor, scales: Tensor) -> Any:
        return torch.embedding_bag(weight, indices, offsets, False, 0, False, scales, True, padding_idx)

    padding = "" if padding_idx is None else "_padded"
    common: dict[str, Any] = {"op": "embedding_bag", "dtypes": _FLOATS, "inputs": _bags}
    case(name=f"all_outputs{padding}", bookkeeping=[1, 2, 3], **common)(all_outputs)
    case(name=f"first_output{padding}", **common)(lambda *inputs: all_outputs(*inputs)[0])


_embedding_bag(None)
_embedding_bag(1)


def _to_copy(target: torch.dtype | None, format_name: str | None, permuted: bool) -> None:
    options: dict[str, Any] = {"dtype": target} if target else {}
    if format_name:
        options["memory_format"] = getattr(torch, f"{format_name}_format")

    def inputs(make: Make) -> Tensor:
        whole = make.integers(8, 8, 8, 8, high=128, dtype=make.dtype)
        return whole.permute(1, 0, 3, 2) if permuted else whole

    case(
        op="_to_copy",
        name=f"to_{dtype_name(target) if target else 'same'}_{format_name or 'default'}{'_permuted' * permuted}",
        dtypes=_COPIED,
        inputs=inputs,
    )(lambda x: torch.ops.aten._to_copy(x, **options))


_COPIED = (torch.float32, torch.float64, torch.float16, torch.int32, torch.int64)
for _choice in product((None, *_COPIED), (None, "preserve", "contiguous"), (False, True)):
    _to_copy(*_choice)


def _counting(x: Tensor, start: int) -> Tensor:
    return torch.arange(start, start + x.numel(), dtype=x.dtype, device=x.device).reshape(x.shape)


case(
    op="_to_copy",
    name="sequence",
    inputs=lambda make: make.integers(2, 3, high=128, dtype=make.dtype),
    steps=[
        lambda x: x.copy_(_counting(x, 200)),  # new values in the same storage
        lambda x: x.set_(_counting(x, 300)),  # another storage
        lambda x: x.resize_(2, 3, 2, 2, 2).copy_(_counting(x, 400)),
        lambda x: x.resize_(4),
        lambda x: x.as_strided_((3, 2), (3, 6)),
    ],
)(lambda x: torch.ops.aten._to_copy(x))


def _mul(scalar: float, layout: str = "", arrange: Callable[[Tensor], Tensor] = lambda x: x) -> None:
    case(
        op="mul",
        name=f"by_{scalar}{layout}",
        dtypes=(*_FLOATS, "int32", "int64"),
        inputs=lambda make: arrange(make.tensor(3, 5, 67)),
    )(lambda x: x * scalar)


for _scalar in (2, -2, 0, 2.0, -2.0, 0.0, 1e6, 1e-6, math.nan, math.inf):
    _mul(_scalar)
_mul(2.0, "_transposed", lambda x: x.transpose(1, 2))
_mul(2, "_permuted", lambda x: x.permute(2, 0, 1))


def _sym_size(shape: tuple[int, ...], dim: int) -> None:
    name = f"{'x'.join(map(str, shape))}_dim{dim}"
    case(op="sym_size", name=name, inputs=lambda make: make.tensor(shape), profiles=[])(
        lambda x: torch.ops.aten.sym_size.int(x, dim)
    )


for _shape in ((3, 4, 5), (0, 4, 5), (1,), (2, 3, 4, 5, 6), (3, 1, 5)):
    for _dim in range(len(_shape)):
        _sym_size(_shape, _dim)


def _bucketize(out_int32: bool, right: bool) -> None:
    case(
        op="bucketize",
        name=f"{'int32' if out_int32 else 'int64'}_{'right' if right else 'left'}",
        inputs=lambda make: (torch.tensor([0.1, 2.5, 3, 4.5, 5]), torch.tensor([1.0, 2, 3, 4])),
    )(lambda values, boundaries: torch.bucketize(values, boundaries, out_int32=out_int32, right=right))


for _flags in product((False, True), repeat=2):
    _bucketize(*_flags)


def _placing(op: str, name: str, shapes: list[tuple[int, ...]], fn: Callable[..., Any]) -> None:
    case(op=op, name=name, inputs=lambda make: [make.tensor(shape) for shape in shapes])(fn)


_placing("slice_scatter", "rows_1_to_3", [(5, 5), (2, 5)], lambda x, rows: torch.slice_scatter(x, rows, 0, 1, 3))
_placing("view", "flat", [(6, 6)], lambda x: x.view(36))
_placing("permute", "swapped", [(2, 3)], lambda x: x.permute(1, 0))
_placing("reshape", "merged_rows", [(3, 3, 4)], lambda x: x.reshape(9, 4))
_placing("select", "dim1_index0", [(3, 3, 3)], lambda x: x.select(1, 0))
_placing("slice", "rows_1_to_3", [(5, 5)], lambda x: x[1:3])
_placing("narrow", "columns_1_to_4", [(5, 5)], lambda x: x.narrow(1, 1, 3))
_placing("split", "by_2", [(6, 6)], lambda x: list(x.split(2)))
_placing("split_with_sizes", "into_2_and_4", [(6, 6)], lambda x: list(x.split_with_sizes([2, 4])))
_placing("tensor_split", "into_3", [(9, 3)], lambda x: list(x.tensor_split(3)))
_placing("stack", "three", [(2, 3)] * 3, lambda *parts: torch.stack(list(parts)))
_placing("item", "one_element", [(1,)], lambda x: x.item())
