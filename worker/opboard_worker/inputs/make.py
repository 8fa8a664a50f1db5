"""`make`, which a case's `inputs` draws its tensors from."""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch

from opboard.dtypes import canonical_dtype
from opboard.errors import BadInput
from opboard.measures import Floats, Format
from opboard_worker.inputs.profiles import ORDINARY, Profile
from opboard_worker.tensors import dtype_name, format_of

Size = int | Sequence[int]


def torch_dtype(dtype: str | torch.dtype) -> torch.dtype:
    found = getattr(torch, canonical_dtype(dtype), None) if isinstance(dtype, str) else dtype
    if not isinstance(found, torch.dtype):
        raise BadInput(f"torch has no dtype {dtype!r}")
    return found


def seed_globally(seed: int) -> None:
    """For code that draws from a global generator instead of from `make`."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


@contextmanager
def global_generators_restored() -> Iterator[None]:
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])


class Make:
    """Draws that depend on nothing but the case's identity and the profile."""

    def __init__(self, seed: int, dtype: torch.dtype, profile: Profile = ORDINARY) -> None:
        self.dtype = dtype
        self._seed = seed
        self._wanted = profile
        self._values = np.random.default_rng([seed, *profile.name.encode()])
        self._drawn = 0
        self._varied = False

    @cached_property
    def rng(self) -> np.random.Generator:
        """The same stream under every profile."""
        return np.random.default_rng(self._seed)

    @property
    def drew_any(self) -> bool:
        return self._drawn > 0

    @property
    def varied(self) -> bool:
        """Whether the profile made a difference."""
        return self._varied and self._drawn >= self._wanted.least_operands

    @property
    def _profile(self) -> Profile:
        return self._wanted if self._drawn in self._wanted.operands else ORDINARY

    def integers(self, *shape: Size, low: int = 0, high: int, dtype: str | torch.dtype = torch.int64) -> torch.Tensor:
        """Indices, offsets and labels in [low, high): the same under every profile."""
        return torch.as_tensor(self.rng.integers(low, high, _flat_shape(shape))).to(torch_dtype(dtype))

    def tensor(
        self,
        *shape: Size,
        low: float | None = None,
        high: float | None = None,
        dtype: str | torch.dtype | None = None,
        requires_grad: bool = False,
    ) -> torch.Tensor:
        """A tensor drawn under the current profile. With a bound, its values are finite and in [low, high)."""
        kind = torch_dtype(dtype or self.dtype)
        size = _flat_shape(shape)
        count = math.prod(size)
        if low is not None and high is not None and low > high:
            raise BadInput(f"make.tensor: low={low} lies above high={high}")
        if count == 0:
            tensor = torch.empty(size, dtype=kind)
        elif kind.is_complex:
            parts = [self._floats(count, kind.to_real(), low, high).double() for _ in range(2)]
            tensor = torch.complex(*parts).to(kind)
        elif kind.is_floating_point:
            tensor = self._floats(count, kind, low, high)
        else:
            tensor = self._whole_numbers(count, kind, low, high)
        tensor = tensor.reshape(size)
        if self._profile.layout and count > 1:
            tensor = self._profile.layout(tensor)
            self._varied |= not tensor.is_contiguous()
        self._drawn += 1
        return tensor.detach().requires_grad_(requires_grad)

    def _floats(self, count: int, dtype: torch.dtype, low: float | None, high: float | None) -> torch.Tensor:
        format = format_of(dtype)
        if format is None:
            raise BadInput(f"make.tensor cannot draw {dtype_name(dtype)}: draw another dtype=, and pack it in prepare=")
        profile = self._profile.floats or ORDINARY.floats
        assert profile
        if low is None and high is None:
            self._varied |= profile is not ORDINARY.floats
            return torch.from_numpy(profile(self._values, count, format)).to(dtype)
        bounds = (-format.max if low is None else low), (math.inf if high is None else high)
        values = _rounded(self._ordinary_within(count, low, high, format), dtype)
        inside = _within(values, *bounds)
        if inside.any():
            # Rounding takes a few values across a bound.
            values = values.clip(values[inside].min(), values[inside].max())
        elif low is not None and high is not None:
            values[:] = (low + high) / 2
        if profile is not ORDINARY.floats:
            wanted = _rounded(profile(self._values, count, format), dtype)
            fitting = _within(wanted, *bounds)
            values = np.where(fitting, wanted, values)
            self._varied |= bool(fitting.any())
        return torch.from_numpy(values).to(dtype)

    def _ordinary_within(self, count: int, low: float | None, high: float | None, format: Format) -> Floats:
        low, high = (bound if bound is not None and abs(bound) <= format.max else None for bound in (low, high))
        if low is not None and high is not None:
            share = self._values.random(count)
            return low * (1 - share) + high * share
        values = self._values.standard_normal(count)
        return low + np.abs(values) if low is not None else values if high is None else high - np.abs(values)

    def _whole_numbers(self, count: int, dtype: torch.dtype, low: float | None, high: float | None) -> torch.Tensor:
        least, beyond = _integer_range(dtype)
        if low is None and high is None and self._profile.integers and dtype != torch.bool:
            self._varied = True
            return torch.from_numpy(self._profile.integers(self._values, count, least, beyond)).to(dtype)
        start = max(least, min(-9, (high or 0) - 9) if low is None else low)
        stop = min(beyond, max(10, start + 10) if high is None else high)
        values = self._values.integers(math.ceil(start), max(math.ceil(stop), math.ceil(start) + 1), count)
        if low is None and high is None and dtype != torch.bool:
            values[values == 0] = 1  # zeros, which a divisor cannot take, come with the profile `whole`
        return torch.from_numpy(values).to(dtype)


def _flat_shape(shape: Sequence[Size]) -> tuple[int, ...]:
    return tuple(int(size) for part in shape for size in (part if isinstance(part, Sequence) else (part,)))


def _rounded(values: Floats, dtype: torch.dtype) -> Floats:
    return torch.from_numpy(values).to(dtype).double().numpy()


def _within(values: Floats, low: float, high: float) -> np.ndarray:
    return (values >= low) & (values < high) & np.isfinite(values)


def _integer_range(dtype: torch.dtype) -> tuple[int, int]:
    if dtype == torch.bool:
        return 0, 2
    if dtype_name(dtype).removeprefix("u") not in ("int8", "int16", "int32", "int64"):
        raise BadInput(f"make.tensor cannot draw {dtype_name(dtype)}: draw another dtype=, and pack it in prepare=")
    return torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1
