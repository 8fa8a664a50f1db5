"""The demo's example project: a small kernel library in three versions, two of which make something worse."""

import torch
import torch.nn.functional as F
from torch import Tensor

from opboard_worker.cases.definition import case

_EPSILON = 1e-5


def _layer_norm(x: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + _EPSILON).rsqrt()


def _layer_norm_in_one_pass(x: Tensor) -> Tensor:
    """Loses its digits when the mean is large beside the spread."""
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * (x.square().mean(-1, keepdim=True) - mean.square() + _EPSILON).rsqrt()


def _softmax(x: Tensor) -> Tensor:
    powers = (x - x.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True)


def _softmax_in_tiles(x: Tensor) -> Tensor:
    """Holds less at a time, and is slower for it."""
    return torch.cat([_softmax(tile) for tile in x.split(4)])


def _rms_norm(x: Tensor) -> Tensor:
    return x * (x.square().mean(-1, keepdim=True) + _EPSILON).rsqrt()


def _rms_norm_from_an_estimate(x: Tensor) -> Tensor:
    """Ten bits and one Newton step, as hardware does it: still within the allowed error, but nearer to it."""
    mean = x.square().mean(-1, keepdim=True) + _EPSILON
    estimate = (mean.rsqrt().view(torch.int32) & -(2**13)).view(torch.float32)
    return x * (estimate * (1.5 - 0.5 * (mean * estimate * estimate).nan_to_num(1.0)))


def define(version: int) -> None:
    """Register the cases of version 1, 2 or 3."""
    kernels = {
        "layer_norm": (
            _layer_norm_in_one_pass if version >= 2 else _layer_norm,
            lambda x: F.layer_norm(x, x.shape[-1:], eps=_EPSILON),
        ),
        "softmax": (_softmax_in_tiles if version >= 3 else _softmax, lambda x: x.softmax(-1)),
        "rms_norm": (
            _rms_norm_from_an_estimate if version >= 2 else _rms_norm,
            lambda x: F.rms_norm(x, x.shape[-1:], eps=_EPSILON),
        ),
        "silu": (lambda x: x * x.sigmoid(), F.silu),
    }
    for op, (kernel, reference) in kernels.items():
        for shape in ((64, 129), (128, 257)):
            case(
                op=op,
                name="x".join(map(str, shape)),
                dtypes=["float32", "bfloat16"],
                inputs=lambda make, shape=shape: make.tensor(shape),  # type: ignore[misc]
                reference=reference,
            )(lambda x, kernel=kernel: kernel(x.float()).to(x.dtype))
