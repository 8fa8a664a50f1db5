"""Cases after public PyTorch bug reports, as they behave on torch 2.13.0 (CPU, x86-64).

A good verdict fails every entry with `sound` False and passes every entry with `sound` True: a
control, whose difference is legitimate rounding, reassociation or ill-conditioning.

engine  "eager", or "inductor" for `torch.compile(fn)`
kind    what is wrong: value, special (NaN, inf, -0.0), dtype, stride, alias, mutation (what the
        inputs hold afterwards), gradient or crash
inputs  returns a fresh, deterministic tuple of CPU tensors; for a gradient fault they require grad
truth   None where `fn` in eager float64 is right, else a function from float64 NumPy arrays to the
        right output; for a gradient fault it is still the output, and its derivative is the right one
"""

from collections import namedtuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import special

Report = namedtuple("Report", "name op engine kind fn inputs truth sound source")

INF, NAN = float("inf"), float("nan")


def normal(seed, *shape, dtype=torch.float32):
    return torch.from_numpy(np.random.RandomState(seed).standard_normal(shape)).to(dtype)


def ramp(low, high, count=67, dtype=torch.float32):
    """Evenly spaced values; the default count fills whole SIMD blocks and leaves a tail."""
    return torch.from_numpy(np.linspace(low, high, count)).to(dtype)


def cycle(values, count=67, dtype=torch.float32):
    return torch.from_numpy(np.resize(np.array(values), count)).to(dtype)


def conditioned(seed, size, condition):
    """A float32 matrix with the given condition number."""
    u, v = (torch.linalg.qr(normal(seed + i, size, size, dtype=torch.float64)).Q for i in (0, 1))
    return (u * torch.from_numpy(np.geomspace(1, 1 / condition, size)) @ v.T).float()


def negated_abs_total(x):
    y = x.abs().neg()
    return torch.cat((y, y)).sum()


def scatter_then_clear(x, row):
    y = torch.select_scatter(x, row, 0, 2)
    x.fill_(-1)
    return y


def save_then_scale(saved, x):
    saved[0:, :] = x[0:, :]
    return x.mul_(3)


def put_then_mirror(x, rows):
    x[rows] = x * 3
    x.sub_(x.flip(0))
    return x


REPORTS = [
    # The negative tail loses its digits to cancellation.
    Report(
        "gelu_lower_tail",
        "gelu",
        "eager",
        "value",
        F.gelu,
        lambda: (ramp(-7, -4),),
        lambda x: x * special.ndtr(x),
        False,
        "pytorch#187806",
    ),
    # Intermediate steps round to bfloat16, so quotients that it holds exactly come out one off.
    Report(
        "floor_divide_bfloat16",
        "floor_divide",
        "eager",
        "value",
        torch.floor_divide,
        lambda: (ramp(600, 1700, dtype=torch.bfloat16), cycle([7.0, 9.0, 11.0], dtype=torch.bfloat16)),
        None,
        False,
        "pytorch#193754",
    ),
    # Pixel coordinates are worked out in float16.
    Report(
        "grid_sample_half",
        "grid_sample",
        "eager",
        "value",
        lambda image, grid: F.grid_sample(image, grid, align_corners=False),
        lambda: ((normal(10, 1, 1, 4, 300) + 5).half(), (normal(11, 1, 5, 9, 2) / 50).half()),
        None,
        False,
        "pytorch#96429",
    ),
    # Overflows while the result still fits.
    Report(
        "i0_early_overflow",
        "i0",
        "eager",
        "special",
        torch.special.i0,
        lambda: (ramp(705, 713.5, dtype=torch.float64),),
        lambda x: special.i0e(x) * np.exp(x / 2) * np.exp(x / 2),
        False,
        "pytorch#192293",
    ),
    # Finite at the poles.
    Report(
        "trigamma_poles",
        "polygamma",
        "eager",
        "special",
        lambda x: torch.polygamma(1, x),
        lambda: (cycle([2.5, -4.0, 0.75, -7.0, -12.0]),),
        lambda x: special.polygamma(1, x),
        False,
        "pytorch#186640",
    ),
    # NaN in the SIMD body when the quotient overflows; the scalar tail is right.
    Report(
        "fmod_huge_quotient",
        "fmod",
        "eager",
        "special",
        torch.fmod,
        lambda: (ramp(1e35, 9e35), ramp(2e-6, 7e-6)),
        None,
        False,
        "pytorch#193753",
    ),
    # The total is kept in float16 and overflows, though the mean is small.
    Report(
        "cross_entropy_half_mean",
        "cross_entropy",
        "eager",
        "special",
        F.cross_entropy,
        lambda: ((normal(3, 4, 8, 3000) * 6).half(), torch.arange(12000).reshape(4, 3000) % 8),
        None,
        False,
        "pytorch#85791",
    ),
    # The gradient is zero wherever the integer exponent is negative.
    Report(
        "ldexp_negative_exponent_grad",
        "ldexp",
        "eager",
        "gradient",
        torch.ldexp,
        lambda: (ramp(0.5, 3, 9).requires_grad_(), torch.arange(-4, 5, dtype=torch.int32)),
        lambda x, e: x * 2.0**e,
        False,
        "pytorch#187460",
    ),
    # Small inputs lose their digits to cancellation.
    Report(
        "expm1_small",
        "expm1",
        "inductor",
        "value",
        torch.expm1,
        lambda: (ramp(1e-7, 4e-5),),
        None,
        False,
        "pytorch#144039",
    ),
    # The SIMD body subtracts a rounded product instead of taking the exact remainder.
    Report(
        "remainder_large_quotient",
        "remainder",
        "inductor",
        "value",
        torch.remainder,
        lambda: (ramp(3e9, 8e11), cycle([7.0, 11.0, 13.0])),
        None,
        False,
        "pytorch#198057",
    ),
    # The negation does not wrap around in uint8.
    Report(
        "uint8_negated_abs",
        "abs",
        "inductor",
        "value",
        negated_abs_total,
        lambda: (torch.tensor([9, 130, 77], dtype=torch.uint8),),
        None,
        False,
        "pytorch#187018",
    ),
    # The result is built in the input's memory, and a later write to the input wipes it.
    Report(
        "scatter_result_overwritten",
        "select_scatter",
        "inductor",
        "value",
        scatter_then_clear,
        lambda: (normal(13, 4, 5), normal(14, 5)),
        None,
        False,
        "pytorch#198094",
    ),
    # Folded to zeros, which drops NaN and inf.
    Report(
        "times_zero",
        "mul",
        "inductor",
        "special",
        lambda x: x * 0,
        lambda: (cycle([1.5, NAN, 4.0, INF]),),
        None,
        False,
        "pytorch#187580",
    ),
    # The SIMD body squares its argument and overflows.
    Report(
        "acosh_large",
        "acosh",
        "inductor",
        "special",
        torch.acosh,
        lambda: (ramp(1e160, 1e170, dtype=torch.float64),),
        None,
        False,
        "pytorch#198134",
    ),
    # The sign of -0.0 is lost.
    Report(
        "elu_negative_zero",
        "elu",
        "inductor",
        "special",
        F.elu,
        lambda: (cycle([1.5, -0.0, -2.0, 0.0]),),
        None,
        False,
        "pytorch#189799",
    ),
    # Keeps float16 instead of promoting to float32.
    Report(
        "ldexp_mixed_dtypes",
        "ldexp",
        "inductor",
        "dtype",
        torch.ldexp,
        lambda: (ramp(0.5, 4, 8, dtype=torch.float16), ramp(-3, 4, 8)),
        None,
        False,
        "pytorch#197091",
    ),
    # The layout of the first operand is lost.
    Report(
        "copysign_transposed",
        "copysign",
        "inductor",
        "stride",
        torch.copysign,
        lambda: (normal(19, 7, 4).t(), normal(20, 4, 7)),
        None,
        False,
        "pytorch#198364",
    ),
    # Returns the input itself instead of a new tensor.
    Report(
        "times_ones",
        "mul",
        "inductor",
        "alias",
        lambda x: x * torch.ones_like(x),
        lambda: (normal(23, 5, 7),),
        None,
        False,
        "pytorch#197893",
    ),
    # The copy sees the source as it is after a later update.
    Report(
        "copy_before_update",
        "copy_",
        "inductor",
        "mutation",
        save_then_scale,
        lambda: (torch.zeros(4, 5), normal(26, 4, 5)),
        None,
        False,
        "pytorch#198131",
    ),
    # The second update reads rows that it has already overwritten.
    Report(
        "put_then_mirror",
        "index_put_",
        "inductor",
        "mutation",
        put_then_mirror,
        lambda: (normal(28, 6, 5), torch.arange(6)),
        None,
        False,
        "pytorch#198270",
    ),
    # A window that overhangs the edge is divided by the full kernel size.
    Report(
        "avg_pool_ceil_mode_grad",
        "avg_pool2d",
        "inductor",
        "gradient",
        lambda x: F.avg_pool2d(x, 3, stride=2, ceil_mode=True),
        lambda: (normal(30, 1, 2, 6, 8).requires_grad_(),),
        None,
        False,
        "pytorch#198119",
    ),
    # Eager promotes the ends to the weight's dtype; compiling raises.
    Report(
        "lerp_bool",
        "lerp",
        "inductor",
        "crash",
        torch.lerp,
        lambda: (normal(36, 4, 5) > 0, normal(37, 4, 5) > 0, torch.tensor(0.25)),
        None,
        False,
        "pytorch#197105",
    ),
    # Rounding in long dot products.
    Report(
        "baddbmm_long_rows",
        "baddbmm",
        "eager",
        "value",
        torch.baddbmm,
        lambda: (normal(41, 2, 12, 10), normal(42, 2, 12, 768) * 2, normal(43, 2, 768, 10) * 2),
        None,
        True,
        "pytorch#107221",
    ),
    # Rounding in a long sum.
    Report(
        "sum_of_equal_terms",
        "sum",
        "eager",
        "value",
        torch.sum,
        lambda: (torch.full((300_000,), 0.3),),
        None,
        True,
        "pytorch#19164",
    ),
    # The condition number magnifies float32 rounding.
    Report(
        "solve_ill_conditioned",
        "solve",
        "eager",
        "value",
        torch.linalg.solve,
        lambda: (conditioned(44, 8, 1e5), normal(46, 8)),
        None,
        True,
        "pytorch#134905",
    ),
    # Ordinary float16 rounding.
    Report(
        "conv2d_half",
        "conv2d",
        "eager",
        "value",
        lambda x, w: F.conv2d(x, w, padding=1),
        lambda: (normal(56, 2, 32, 6, 6, dtype=torch.float16), normal(57, 4, 32, 3, 3, dtype=torch.float16)),
        None,
        True,
        "pytorch#134977",
    ),
    # The fused kernel keeps float32 between the steps, so it differs from eager by being closer.
    Report(
        "sin_of_tan_half",
        "tan",
        "inductor",
        "value",
        lambda x: torch.sin(torch.tan(x) * 0.75),
        lambda: (ramp(0.1, 7.9, 259, dtype=torch.float16),),
        None,
        True,
        "pytorch#160730",
    ),
    # Tiling changes the order of the sum of squares.
    Report(
        "rms_norm_long_rows",
        "rms_norm",
        "inductor",
        "value",
        lambda x, w: F.rms_norm(x, (2048,), w, 1e-6),
        lambda: (normal(59, 8, 2048), normal(60, 2048)),
        None,
        True,
        "pytorch#141727",
    ),
]
