"""Pairs of kernels for one operator: a sound one and one with a planted, realistic fault.

A good verdict fails every `faulty` and passes every `sound`, told only the operator's name, the
dtype, the input shapes and the reference. The sound kernels differ from the reference on purpose
(another order, another formula), as a second backend's would.
"""

from collections import namedtuple

import torch
import torch.nn.functional as F

Pair = namedtuple("Pair", "name op dtype shapes reference sound faulty")


def in_float32(fn):
    return lambda *xs: fn(*(x.float() for x in xs)).to(xs[0].dtype)


def keep_bits(x, bits):
    """Cut float32 down to `bits` mantissa bits, toward zero."""
    return (x.contiguous().view(torch.int32) & -(1 << (23 - bits))).view(torch.float32)


def running_sum(x, block):
    total = torch.zeros_like(x[..., 0])
    for part in x.split(block, -1):
        total = total + part.sum(-1)
    return total


def blocked_matmul(a, b, block):
    return sum(p @ q for p, q in zip(a.split(block, -1), b.split(block, 0), strict=True))


def softmax(x, shift):
    e = (x - x.amax(-1, keepdim=True) if shift else x).exp()
    return e / e.sum(-1, keepdim=True)


def layer_norm(x, eps=1e-5, one_pass=False):
    mean = x.mean(-1, keepdim=True)
    squares = (x * x).mean(-1, keepdim=True) - mean * mean
    variance = squares if one_pass else (x - mean).square().mean(-1, keepdim=True)
    return (x - mean) * (variance + eps).rsqrt()


def reference_layer_norm(x):
    return F.layer_norm(x, x.shape[-1:])


def gelu(x):
    """Through erfc: torch's own float64 gelu cancels to zero in the negative tail."""
    return 0.5 * x * torch.erfc(-x * 0.5**0.5)


def as_if_contiguous(x):
    return x.as_strided(x.shape, torch.empty(x.shape).stride())


PAIRS = [
    Pair(
        "sum_accumulates_in_half",
        "sum",
        "float16",
        [(16, 4096)],
        lambda x: x.sum(-1),
        in_float32(lambda x: running_sum(x, 64)),
        lambda x: running_sum(x, 2),
    ),
    Pair(
        "mean_drops_the_tail",
        "mean",
        "bfloat16",
        [(16, 1027)],
        lambda x: x.mean(-1),
        in_float32(lambda x: x.flip(-1).sum(-1) / 1027),
        in_float32(lambda x: x[:, :1024].sum(-1) / 1027),
    ),
    Pair(
        "matmul_rounds_inputs_to_tf32",
        "matmul",
        "float32",
        [(32, 1024), (1024, 32)],
        torch.matmul,
        lambda a, b: blocked_matmul(a, b, 48),
        lambda a, b: keep_bits(a, 10) @ keep_bits(b, 10),
    ),
    Pair("gelu_uses_tanh", "gelu", "float32", [(64, 129)], gelu, gelu, lambda x: F.gelu(x, approximate="tanh")),
    Pair(
        "softmax_without_shift",
        "softmax",
        "float32",
        [(32, 257)],
        lambda x: x.softmax(-1),
        lambda x: softmax(x, True),
        lambda x: softmax(x, False),
    ),
    Pair(
        "layer_norm_one_pass_variance",
        "layer_norm",
        "float32",
        [(32, 768)],
        reference_layer_norm,
        layer_norm,
        lambda x: layer_norm(x, one_pass=True),
    ),
    Pair(
        "layer_norm_wrong_epsilon",
        "layer_norm",
        "bfloat16",
        [(32, 768)],
        reference_layer_norm,
        in_float32(layer_norm),
        in_float32(lambda x: layer_norm(x, eps=1e-6)),
    ),
    Pair(
        "relu_swallows_nan",
        "relu",
        "float32",
        [(33, 65)],
        torch.relu,
        lambda x: x.clamp_min(0),
        lambda x: torch.where(x > 0, x, 0),
    ),
    Pair(
        "expm1_by_subtraction",
        "expm1",
        "float32",
        [(33, 65)],
        torch.expm1,
        lambda x: x.double().expm1().float(),
        lambda x: x.exp() - 1,
    ),
    Pair(
        "add_truncates",
        "add",
        "bfloat16",
        [(64, 129), (64, 129)],
        torch.add,
        in_float32(torch.add),
        in_float32(lambda a, b: keep_bits(a + b, 7)),
    ),
    Pair(
        "cat_copies_through_half",
        "cat",
        "bfloat16",
        [(8, 33), (8, 33)],
        lambda a, b: torch.cat([a, b], -1),
        lambda a, b: torch.cat([a.t(), b.t()]).t().contiguous(),
        lambda a, b: torch.cat([a, b], -1).half().to(a.dtype),
    ),
    Pair(
        "cat_ignores_strides",
        "cat",
        "float32",
        [(8, 33), (8, 33)],
        lambda a, b: torch.cat([a, b], -1),
        lambda a, b: torch.hstack([a, b]),
        lambda a, b: torch.cat([as_if_contiguous(a), b], -1),
    ),
    Pair(
        "exp_loses_six_bits",
        "exp",
        "float32",
        [(64, 129)],
        torch.exp,
        lambda x: x.double().exp().float(),
        lambda x: keep_bits(x.exp(), 17),
    ),
    Pair(
        "amax_starts_from_zero",
        "amax",
        "float32",
        [(16, 512)],
        lambda x: x.amax(-1),
        lambda x: -(-x).amin(-1),
        lambda x: x.amax(-1).clamp_min(0),
    ),
    Pair(
        "mul_overwrites_its_input",
        "mul",
        "float32",
        [(33, 65), (33, 65)],
        torch.mul,
        lambda a, b: b * a,
        lambda a, b: a.mul_(b).clone(),
    ),
    Pair(
        "tanh_overflows",
        "tanh",
        "float32",
        [(33, 65)],
        torch.tanh,
        lambda x: x.double().tanh().float(),
        lambda x: (2 * x).expm1() / ((2 * x).expm1() + 2),
    ),
]
