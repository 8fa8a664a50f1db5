"""Operators computed without torch, since its float64 kernels share faults with its narrower ones."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from opboard_worker.tensors import Array


def _gelu(x: Array, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return x * special.expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3))
    return x * special.ndtr(x)


def _unscaled(scaled_bessel: Callable[[Array], Array]) -> Callable[[Array], Any]:
    """In two halves, as the exponential alone overflows before the result does."""
    return lambda x: np.where(np.isinf(x), np.nan, scaled_bessel(x) * np.exp(np.abs(x) / 2) * np.exp(np.abs(x) / 2))


def _polygamma(order: Any, x: Any) -> Any:
    if isinstance(order, np.ndarray):
        order, x = x, order
    if order == 0:
        return special.digamma(x)
    # SciPy takes time in proportion to a negative argument; trigamma has a reflection formula instead.
    if order == 1:
        reflected = (np.pi / np.sin(np.pi * (x - np.rint(x)))) ** 2 - special.polygamma(1, np.abs(1 - x))
        return np.where(x < 0, reflected, special.polygamma(1, np.abs(x)))
    return NotImplemented


def _ldexp(x: Array, exponent: Array) -> Any:
    return x * np.exp2(np.asarray(exponent, dtype=np.longdouble))


# These take extended precision, where the platform has it, and so are a truth for float64 as well.
NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "exp2", "expm1")},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "sqrt", "hypot", "logaddexp")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "ldexp": _ldexp,
}

# These are exact or correctly rounded in the result's own dtype, integers included.
ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "fmod", "remainder", "floor_divide", "maximum", "minimum")},
    **{name: getattr(np, name) for name in ("abs", "ceil", "floor", "trunc", "copysign", "gcd")},
    **{name: getattr(np, name) for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not")},
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
}

SCIPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(special, name) for name in ("erfcx", "ndtr", "ndtri", "log_ndtr")},
    **{name: getattr(special, name) for name in ("i0e", "i1e", "digamma", "gammainc", "gammaincc")},
    **{f"bessel_{name}": getattr(special, name) for name in ("j0", "j1", "y0", "y1")},
    **{f"modified_bessel_{name}": getattr(special, name) for name in ("k0", "k1")},
    **dict.fromkeys(("i0", "modified_bessel_i0"), _unscaled(special.i0e)),
    **dict.fromkeys(("i1", "modified_bessel_i1"), _unscaled(special.i1e)),
    # The C library's, as SciPy's erfc loses digits in its tail.
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
    "erfinv": lambda x: np.copysign(special.erfinv(x), x),
    "gelu": _gelu,
    "polygamma": _polygamma,
}


ELEMENTWISE = ARITHMETIC.keys() | NUMPY.keys() | SCIPY.keys()


def _along(function: Callable[..., Any]) -> Callable[..., Any]:
    """With torch's names for its arguments."""

    def reduce(x: Array, dim: Any = None, keepdim: bool = False) -> Any:
        return function(x, axis=tuple(dim) if isinstance(dim, list) else dim, keepdims=keepdim)

    return reduce


def _cumsum(x: Array, dim: int) -> Any:
    return np.cumsum(x, dim)


def _softmax(x: Array, dim: int, _stacklevel: int = 0) -> Any:
    return special.softmax(x, dim)


# For float64 and integer cases, which would otherwise be compared with themselves on eager CPU.
REDUCING: dict[str, Callable[..., Any]] = {
    **{name: _along(getattr(np, name)) for name in ("sum", "mean", "prod", "amax", "amin")},
    "cumsum": _cumsum,
    "logsumexp": _along(special.logsumexp),
    "softmax": _softmax,
}
REDUCING |= dict.fromkeys(("matmul", "mm", "bmm", "mv", "dot"), np.matmul)


def compute(name: str, args: list[Any], kwargs: dict[str, Any], like: Array) -> Array | None:
    """The operator's result in the dtype of `like`, or None where there is no independent way to it."""
    if name in REDUCING:
        return _reduced(REDUCING[name], args, kwargs, like)
    is_float = like.dtype == np.float64
    if name in ARITHMETIC and not kwargs and like.dtype.kind in "fiu":
        function, dtype = ARITHMETIC[name], like.dtype
    elif name in NUMPY and not kwargs and is_float:
        function, dtype = NUMPY[name], np.dtype(np.longdouble)
    elif name in SCIPY and is_float and kwargs.keys() <= {"approximate"}:
        function, dtype = SCIPY[name], like.dtype
    else:
        return None
    if isinstance(function, np.ufunc) and len(args) != function.nin:
        return None
    with np.errstate(all="ignore"):
        operands = [
            arg if name == "polygamma" and isinstance(arg, int) else np.asarray(arg).astype(dtype) for arg in args
        ]
        result = function(*operands, **kwargs)
        return None if result is NotImplemented else np.asarray(result).astype(like.dtype)


def _reduced(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any], like: Array) -> Array | None:
    try:
        with np.errstate(all="ignore"):
            operands = [arg.astype(like.dtype) if isinstance(arg, np.ndarray) else arg for arg in args]
            result = np.asarray(function(*operands, **kwargs)).astype(like.dtype)
    except (TypeError, ValueError):  # an argument or a shape that only torch takes
        return None
    return result if result.shape == like.shape else None
