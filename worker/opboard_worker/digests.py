"""Digests: equal for the same values, whatever their device, strides or kind of NaN."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from opboard_worker.tensors import to_array


def digest(values: Iterable[Any]) -> str:
    state = hashlib.blake2b(digest_size=8)
    for value in values:
        if isinstance(value, torch.Tensor | np.ndarray):
            array = to_array(value)
            if array.dtype.kind in "fc":
                array = np.where(np.isnan(array), np.nan, array)
            state.update(f"{value.dtype}{array.shape}".encode())
            state.update(array.tobytes())
        elif isinstance(value, int | float | complex | str | torch.dtype | None):
            state.update(f"{value!r},".encode())
    return state.hexdigest()
