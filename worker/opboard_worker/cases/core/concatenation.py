"""Concatenation, as Ascend's Inductor tests and Paddle-Lite's NPU bridge tests have it."""

import numpy as np
import torch
from torch import Tensor

from opboard_worker.cases.definition import case

_WIDTHS = (128, 32, 48, 48, 48, 48, 48)


@case(op="cat", dtypes=["bfloat16"], inputs=lambda make: make.tensor(8, 16, 32, 64))
def with_itself_last_dim(x: Tensor) -> Tensor:
    return torch.cat([x, x], dim=-1)


@case(op="cat", dtypes=["bfloat16"], inputs=lambda make: make.tensor(8, 16, 32, 64).transpose(-1, -2))
def transposed_dim1(x: Tensor) -> Tensor:
    return torch.cat([x, x], dim=1)


class CutAndJoin(torch.nn.Module):
    def forward(self, *parts: Tensor) -> Tensor:
        return torch.cat([part[:, :, :width] for part, width in zip(parts, _WIDTHS, strict=True)], dim=2)


case(
    op="cat",
    name="module_seven_slices",
    dtypes=["float32", "bfloat16"],
    inputs=lambda make: [make.tensor(128, 50, 128) for _ in _WIDTHS],
    profiles=["special", "extreme", "transposed"],  # six million elements: only the draws that a copy can get wrong
)(CutAndJoin().eval())


def _against_numpy(axis: int, *shapes: tuple[int, ...]) -> None:
    case(
        op="cat",
        name=f"numpy_axis{axis}",
        inputs=lambda make: [make.tensor(shape) for shape in shapes],
        numpy_reference=lambda a, b: np.concatenate([a, b], axis),
    )(lambda a, b: torch.cat([a, b], axis))


_against_numpy(0, (3, 3, 5, 2), (2, 3, 5, 2))
_against_numpy(1, (3, 5, 5, 2), (3, 1, 5, 2))
_against_numpy(2, (3, 3, 2, 2), (3, 3, 4, 2))
_against_numpy(3, (3, 3, 5, 2), (3, 3, 5, 6))
