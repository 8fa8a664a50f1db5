"""Small facts about tensors, and their way into NumPy."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from opboard.measures import FORMATS, Format

Array = NDArray[Any]


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@cache
def format_of(dtype: torch.dtype) -> Format | None:
    """None for integers, booleans and what is packed or quantized."""
    return FORMATS.get(dtype_name(dtype))


def shape_of(value: Any) -> tuple[int, ...]:
    """Empty for what is no tensor or array."""
    return tuple(getattr(value, "shape", ()))


def is_inexact(tensor: torch.Tensor) -> bool:
    return format_of(tensor.dtype) is not None


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its storage, offset and strides say all about it."""
    return tensor.layout == torch.strided and not tensor.is_quantized


def widest(dtype: torch.dtype) -> torch.dtype:
    return dtype if format_of(dtype) is None else torch.complex128 if dtype.is_complex else torch.float64


def to_array(value: Any) -> Array:
    """A tensor or a Python number as float64, complex128, or integers as they are."""
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    # Some devices have no float64, so the copy to the CPU comes first.
    tensor = value.detach().cpu()
    if not is_plain(tensor):
        tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    return tensor.to(widest(tensor.dtype)).numpy(force=True)


def flat_storage(tensor: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    """All of the memory that `tensor` is a view of."""
    return torch.empty(0, dtype=dtype or tensor.dtype, device=tensor.device).set_(tensor.untyped_storage())


def memory_of(tensor: torch.Tensor) -> int | None:
    """The same for all views of one storage. None where there are no elements to share."""
    return tensor.untyped_storage().data_ptr() if is_plain(tensor) and tensor.numel() else None


def holds_the_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether two copies of one tensor still agree, bit for bit, between and around their elements too."""
    if not is_plain(a):
        return np.array_equal(to_array(a), to_array(b), equal_nan=True)
    if a.shape != b.shape or a.stride() != b.stride():
        return False
    return torch.equal(flat_storage(a, torch.uint8).cpu(), flat_storage(b, torch.uint8).cpu())
