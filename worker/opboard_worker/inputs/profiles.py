"""Input profiles: the kinds of values and layouts under which each case is drawn again."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Flag, auto

import numpy as np
import torch
from numpy.random import Generator

from opboard.errors import BadInput
from opboard.measures import Floats, Format

# Part of every input digest. Raise it when any profile draws other values, so that history starts anew.
VERSION = 1


class Tolerates(Flag):
    """What a sound kernel for a case can be expected to cope with."""

    ORDINARY = 0
    SCALES = auto()  # operands far from 1
    NON_FINITE = auto()
    NAN_WEIGHTS = auto()  # NaN in the operands after the first
    TIES = auto()  # zeros, whole numbers and equal operands
    EXTREMES = auto()  # the ends of the dtype's range: there is no intermediate result to overflow
    WRAPAROUND = auto()  # integers that no float holds


def _normal(rng: Generator, count: int, format: Format) -> Floats:
    return rng.standard_normal(count)


def _signs(rng: Generator, count: int) -> Floats:
    return rng.integers(2, size=count) * 2.0 - 1


def _positive(rng: Generator, count: int, format: Format) -> Floats:
    return rng.uniform(0.25, 1.25, count)


def _offset(sign: int) -> Callable[[Generator, int, Format], Floats]:
    # In a float8, unit noise around 300 would all round to one number.
    return lambda rng, count, format: rng.standard_normal(count) + sign * (300 if format.eps < 0.1 else 4)


def _wide(rng: Generator, count: int, format: Format) -> Floats:
    """As wide as leaves room for a sum of products."""
    reach = min(20, 0.4 * math.log2(format.max))
    return _signs(rng, count) * 2 ** rng.uniform(-reach, reach, count)


def _small(rng: Generator, count: int, format: Format) -> Floats:
    return rng.standard_normal(count) * max(1e-3, math.sqrt(format.tiny))


def _sprinkled(*specials: float) -> Callable[[Generator, int, Format], Floats]:
    """So few that most rows of a reduction stay ordinary; one lies near the end, in a kernel's tail."""

    def draw(rng: Generator, count: int, format: Format) -> Floats:
        values = rng.standard_normal(count)
        places = rng.integers(count, size=min(4, 1 + count // 16))
        places[-1] = count - 1 - rng.integers(min(count, 3))
        values[places] = np.resize(rng.permutation(specials), len(places))
        return values

    return draw


def _special(rng: Generator, count: int, format: Format) -> Floats:
    """Half are special, so that each meets every other, and ordinary values, in a second operand."""
    specials = rng.choice([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0], count)
    return np.where(rng.random(count) < 0.5, specials, rng.standard_normal(count))


def _whole(rng: Generator, count: int, format: Format) -> Floats:
    """Whole numbers and halves: ties, poles and the thresholds of piecewise functions."""
    return _signs(rng, count) * rng.integers(25, size=count) / 2


def _extreme(rng: Generator, count: int, format: Format) -> Floats:
    least = format.tiny * format.eps
    anywhere = 2 ** rng.uniform(math.log2(least), math.log2(format.max) - 1e-9, count)
    ends = rng.choice([least, format.tiny, format.max / 2, format.max], count)
    return _signs(rng, count) * np.where(rng.random(count) < 0.05, ends, anywhere)


def _exp_range(rng: Generator, count: int, format: Format) -> Floats:
    """All that an exponential can take, and most densely where it overflows or underflows."""
    share = np.where(rng.random(count) < 0.5, rng.uniform(0, 1.2, count), rng.uniform(0.99, 1.05, count))
    return _signs(rng, count) * share * math.log(format.max)


def _few_integers(rng: Generator, count: int, low: int, high: int) -> np.ndarray:
    return rng.integers(max(low, -3), min(high, 4), count)


def _any_integers(rng: Generator, count: int, low: int, high: int) -> np.ndarray:
    # Not the least signed one, whose negation and division by -1 C leaves undefined.
    return rng.integers(low + (low < 0), min(high, 2**63), count)


def _transposed(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.mT.contiguous().mT if tensor.ndim > 1 else tensor


def _channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if tensor.ndim in (4, 5) else tensor


def _strided(tensor: torch.Tensor) -> torch.Tensor:
    """Every other element, starting off alignment. Its neighbours hold other values, so reading them shows."""
    if tensor.ndim == 0:
        return tensor
    spread = tensor.new_ones((*tensor.shape[:-1], 2 * tensor.shape[-1] + 1))[..., 1::2]
    return spread.copy_(tensor)


@dataclass(frozen=True)
class Profile:
    name: str
    needs: Tolerates = Tolerates.ORDINARY
    floats: Callable[[Generator, int, Format], Floats] | None = None
    integers: Callable[[Generator, int, int, int], np.ndarray] | None = None
    layout: Callable[[torch.Tensor], torch.Tensor] | None = None
    operands: range = range(2**31)  # the drawn tensors that it applies to, in their order; the rest are ordinary
    least_operands: int = 1  # with fewer it would repeat another profile

    @property
    def judges_gradients(self) -> bool:
        """A derivative is not defined at a kink, a pole or an infinity."""
        return self.needs in (Tolerates.ORDINARY, Tolerates.SCALES)


ORDINARY = Profile("ordinary", floats=_normal)
PROFILES = (
    Profile("positive", floats=_positive),
    Profile("small", Tolerates.SCALES, _small),
    Profile("wide", Tolerates.SCALES, _wide),
    Profile("offset_up", Tolerates.SCALES, _offset(+1)),
    Profile("offset_down", Tolerates.SCALES, _offset(-1)),
    Profile("nan", Tolerates.NON_FINITE, _sprinkled(math.nan), operands=range(1)),
    Profile("nan_weights", Tolerates.NAN_WEIGHTS, _sprinkled(math.nan), operands=range(1, 2**31)),
    Profile("infinite", Tolerates.NON_FINITE, _sprinkled(math.inf, -math.inf), operands=range(1)),
    Profile("whole", Tolerates.TIES, _whole, _few_integers),
    Profile("special", Tolerates.TIES | Tolerates.NON_FINITE, _special),
    Profile("exp_range", Tolerates.TIES | Tolerates.SCALES, _exp_range),
    Profile("extreme", Tolerates.EXTREMES, _extreme),
    Profile("wraparound", Tolerates.WRAPAROUND, integers=_any_integers),
    Profile("transposed", layout=_transposed),
    Profile("mixed_layouts", layout=_transposed, operands=range(0, 2**31, 2), least_operands=2),
    Profile("channels_last", layout=_channels_last),
    Profile("strided", layout=_strided),
)
_BY_NAME = {profile.name: profile for profile in (ORDINARY, *PROFILES)}


def profiles_named(names: Iterable[str]) -> list[Profile]:
    try:
        return [_BY_NAME[name] for name in names]
    except KeyError as error:
        raise BadInput(f"no profile is called {error}; there are {', '.join(_BY_NAME)}") from None
