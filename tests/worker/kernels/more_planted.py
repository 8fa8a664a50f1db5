"""Further pairs of a sound and a faulty kernel, with other operators, dtypes and kinds of fault."""

import math

import torch
import torch.nn.functional as F

from tests.worker.kernels.planted import Pair, as_if_contiguous, blocked_matmul, in_float32, keep_bits, softmax

INF = math.inf


def one_by_one(a, b):
    total = a.new_zeros(len(a), b.shape[1])
    for column, row in zip(a.unbind(1), b, strict=True):
        total += column[:, None] * row
    return total


def running_cumsum(x):
    totals = [x[..., 0]]
    for term in x.unbind(-1)[1:]:
        totals.append(totals[-1] + term)
    return torch.stack(totals, -1)


def shifted_logsumexp(x):
    peak = x.amax(-1, keepdim=True)
    peak = torch.where(peak.abs() == INF, 0, peak)
    return (x - peak).exp().sum(-1).log() + peak.squeeze(-1)


def attention(q, k, v, scale=None):
    return softmax(q @ k.mT * (scale or q.shape[-1] ** -0.5), True) @ v


def attention_with_narrow_weights(q, k, v):
    """As flash attention does it."""
    weights = softmax(q.float() @ k.float().mT * q.shape[-1] ** -0.5, True)
    return (weights.to(v.dtype).float() @ v.float()).to(v.dtype)


def rms_norm(x, inside=1e-6, outside=0.0):
    return x / ((x.square().mean(-1, keepdim=True) + inside).sqrt() + outside)


def conv_by_unfolding(x, w):
    return (w.flatten(1) @ F.unfold(x, 3)).unflatten(-1, (x.shape[2] - 2, x.shape[3] - 2))


def last_left_out(x):
    result = x.neg()
    result[-1, -1] = x[-1, -1]
    return result


def flushed(x):
    return torch.where(x.abs() < torch.finfo(x.dtype).tiny, x * 0, x)


def in_float64(fn):
    return lambda *xs: fn(*(x.double() for x in xs)).to(xs[0].dtype)


M = (33, 65)

# fmt: off
PAIRS = [
    Pair("matmul_accumulates_in_bfloat16", "matmul", "bfloat16", [(16, 256), (256, 16)], torch.matmul,
         in_float32(one_by_one), lambda a, b: blocked_matmul(a, b, 4)),
    Pair("matmul_keeps_sixteen_bits", "matmul", "float32", [(16, 2048), (2048, 16)], torch.matmul,
         one_by_one, lambda a, b: keep_bits(a, 15) @ keep_bits(b, 15)),
    Pair("matmul_in_float32", "matmul", "float64", [(16, 256), (256, 16)], torch.matmul,
         one_by_one, in_float32(torch.matmul)),
    Pair("matmul_drops_a_term", "matmul", "float16", [(16, 513), (513, 16)], torch.matmul,
         in_float32(torch.matmul), in_float32(lambda a, b: a[:, :-1] @ b[:-1])),
    Pair("cumsum_accumulates_in_half", "cumsum", "float16", [(4, 600)], lambda x: x.cumsum(-1),
         in_float32(running_cumsum), running_cumsum),
    Pair("var_in_one_pass", "var", "float32", [(16, 512)], lambda x: x.var(-1),
         lambda x: (x - x.mean(-1, keepdim=True)).square().sum(-1) / 511,
         lambda x: (x.square().sum(-1) - x.sum(-1).square() / 512) / 511),
    Pair("std_is_biased", "std", "float16", [(16, 64)], lambda x: x.std(-1),
         in_float32(lambda x: x.var(-1).sqrt()), in_float32(lambda x: x.std(-1, correction=0))),
    Pair("logsumexp_without_shift", "logsumexp", "float32", [(16, 257)], lambda x: x.logsumexp(-1),
         shifted_logsumexp, lambda x: x.exp().sum(-1).log()),
    Pair("log_softmax_through_softmax", "log_softmax", "float32", [(16, 257)], lambda x: x.log_softmax(-1),
         lambda x: (y := x - x.amax(-1, keepdim=True)) - y.exp().sum(-1, keepdim=True).log(),
         lambda x: x.softmax(-1).log()),
    Pair("softmax_drops_the_tail", "softmax", "bfloat16", [(16, 131)], lambda x: x.softmax(-1),
         lambda x: softmax(x, True),
         in_float32(lambda x: (e := (x - x.amax(-1, keepdim=True)).exp()) / e[:, :128].sum(-1, keepdim=True))),
    Pair("attention_with_wrong_scale", "scaled_dot_product_attention", "bfloat16", [(2, 33, 40)] * 3, attention,
         attention_with_narrow_weights, in_float32(lambda q, k, v: attention(q, k, v, 64**-0.5))),
    Pair("rms_norm_epsilon_outside", "rms_norm", "float16", [(16, 257)], lambda x: F.rms_norm(x, (257,), eps=1e-5),
         in_float32(lambda x: rms_norm(x, 1e-5)), in_float32(lambda x: rms_norm(x, 0, 1e-5))),
    Pair("norm_squares_in_half", "linalg.vector_norm", "float16", [(16, 67)], lambda x: x.norm(dim=-1),
         in_float32(lambda x: x.square().sum(-1).sqrt()), lambda x: x.square().sum(-1).sqrt()),
    Pair("conv_ignores_channels_last", "conv2d", "float32", [(2, 5, 9, 9), (4, 5, 3, 3)], F.conv2d,
         conv_by_unfolding, lambda x, w: F.conv2d(as_if_contiguous(x), w)),
    Pair("max_pool_pads_with_zero", "max_pool2d", "float32", [(2, 3, 9, 9)], lambda x: F.max_pool2d(x, 3, 1, 1),
         lambda x: F.max_pool2d(F.pad(x, [1] * 4, value=-INF), 3, 1), lambda x: F.max_pool2d(F.pad(x, [1] * 4), 3, 1)),
    Pair("argmax_takes_the_last_tie", "argmax", "float32", [M], lambda x: x.argmax(-1),
         lambda x: x.max(-1).indices, lambda x: 64 - x.flip(-1).argmax(-1)),
    Pair("maximum_ignores_nan", "maximum", "float32", [M, M], torch.maximum,
         lambda a, b: torch.where((a > b) | a.isnan(), a, b),
         lambda a, b: torch.where((a >= b) | a.isnan() | b.isnan(), a, b)),
    Pair("round_half_away", "round", "float32", [M], torch.round,
         in_float64(torch.round), lambda x: (x.double().abs() + 0.5).floor().float().copysign(x)),
    Pair("abs_keeps_negative_zero", "abs", "float16", [M], torch.abs,
         lambda x: x.copysign(1), lambda x: torch.where(x < 0, -x, x)),
    Pair("neg_skips_the_last", "neg", "bfloat16", [M], torch.neg, lambda x: x * -1, last_left_out),
    Pair("mul_flushes_subnormals", "mul", "float32", [M, M], torch.mul,
         in_float64(torch.mul), lambda a, b: flushed(a * b)),
    Pair("div_by_reciprocal", "div", "float32", [M, M], torch.div,
         in_float64(torch.div), lambda a, b: a * b.reciprocal()),
    Pair("log1p_by_addition", "log1p", "float32", [M], torch.log1p, in_float64(torch.log1p), lambda x: (1 + x).log()),
    Pair("sigmoid_overflows", "sigmoid", "float32", [M], torch.sigmoid,
         lambda x: 1 / (1 + (-x).exp()), lambda x: x.exp() / (1 + x.exp())),
    Pair("sigmoid_through_tanh", "sigmoid", "float32", [M], torch.sigmoid,
         in_float64(torch.sigmoid), lambda x: 0.5 + 0.5 * (x / 2).tanh()),
    Pair("silu_in_half", "silu", "float32", [M], F.silu,
         lambda x: x / (1 + (-x).exp()), lambda x: x * x.half().sigmoid()),
    Pair("softplus_loses_its_tail", "softplus", "float32", [M], F.softplus,
         lambda x: x.clamp_min(0) + (-x.abs()).exp().log1p(), lambda x: x.clamp_min(0) + (1 + (-x.abs()).exp()).log()),
    Pair("hypot_overflows", "hypot", "float32", [M, M], torch.hypot,
         in_float64(torch.hypot), lambda a, b: (a * a + b * b).sqrt()),
    Pair("sin_reduces_in_float32", "sin", "float32", [M], torch.sin,
         in_float64(torch.sin), lambda x: x.fmod(2 * math.pi).sin()),
    Pair("rsqrt_is_an_estimate", "rsqrt", "float32", [M], torch.rsqrt,
         lambda x: 1 / x.sqrt(), lambda x: keep_bits(x.rsqrt(), 18)),
    Pair("add_through_float32", "add", "int32", [M, M], torch.add, lambda a, b: b + a, in_float32(torch.add)),
    Pair("floor_divide_truncates", "floor_divide", "int64", [M, M], torch.floor_divide,
         lambda a, b: a.div(b, rounding_mode="floor"), lambda a, b: a.div(b, rounding_mode="trunc")),
    Pair("sum_wraps_in_int8", "sum", "int8", [M], lambda x: x.sum(-1),
         lambda x: x.long().sum(-1), lambda x: x.sum(-1, dtype=torch.int8).long()),
    Pair("any_misses_the_tail", "logical_or", "bool", [M, M], torch.logical_or,
         lambda a, b: a | b, lambda a, b: torch.cat([(a | b)[:, :64], a[:, 64:]], 1)),
    Pair("complex_mul_conjugates", "mul", "complex64", [M, M], torch.mul,
         lambda a, b: torch.complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real),
         lambda a, b: a * b.conj()),
    Pair("clone_returns_its_input", "clone", "float32", [M], torch.clone, lambda x: x[None].clone()[0], lambda x: x),
    Pair("sum_returns_float32", "sum", "bfloat16", [M], lambda x: x.sum(-1),
         in_float32(lambda x: x.sum(-1)), lambda x: x.float().sum(-1)),
    Pair("mean_keeps_its_dim", "mean", "float32", [M], lambda x: x.mean(-1),
         lambda x: x.sum(-1) / 65, lambda x: x.mean(-1, keepdim=True)),
]
# fmt: on
