"""From `op_db`'s entries to cases."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

from opboard.dtypes import DTYPES
from opboard.models import MAX_NAME, clip
from opboard_worker.cases.definition import Case, CaseKey, operator_name
from opboard_worker.cases.opinfo import harder
from opboard_worker.cases.opinfo.samples import Free, Sample, samples_of
from opboard_worker.digests import digest
from opboard_worker.inputs.call import Call
from opboard_worker.inputs.make import Make
from opboard_worker.tensors import dtype_name, format_of
from opboard_worker.verdict.canonical import WITHOUT_GRADIENT
from opboard_worker.verdict.observation import observe

# OpInfo's samples are many and tiny, and are there for their attributes; values are tried on the large ones.
_SMALL_PROFILES = ("special", "nan", "transposed")
_LARGE_BACKWARD_PROFILES = ("positive", "transposed", "channels_last")
_MOST_FORWARD = 64
_MOST_BACKWARD = 24
_MOST_ELEMENTS = 300_000

_UNINITIALISED = re.compile(r"(new_)?empty.*|resize_.*")

# OpInfo calls random operators through a wrapper that seeds them, which no compiler can trace.
_SEEDER = "wrapper_set_seed"
setattr(common_methods_invocations, _SEEDER, lambda op, *args, **kwargs: op(*args, **kwargs))


def groups() -> Iterator[tuple[str, str, Callable[[], list[Case]]]]:
    for info in common_methods_invocations.op_db:
        if info.name.startswith("jiterator"):
            continue  # not operators, but a way to write CUDA kernels
        supported = {dtype_name(dtype): dtype for dtype in info.supported_dtypes("cpu")}
        for name in filter(supported.__contains__, DTYPES):
            yield operator_name(info.name), name, _Entry(info, supported[name]).cases


class _Entry:
    """One entry of `op_db` in one dtype."""

    def __init__(self, info: Any, dtype: torch.dtype) -> None:
        self._info, self._dtype = info, dtype
        self._op = operator_name(info.name)
        function = info.op
        self._fn = lambda args, kwargs: function(*args, **kwargs)

    def cases(self) -> list[Case]:
        try:
            return self._sampled()
        except Exception as error:  # OpInfo is private to torch, and one entry must not cost the whole suite
            return self._skipped([Sample(())], f"its samples could not be made: {type(error).__name__}: {error}")

    def _sampled(self) -> list[Case]:
        info, dtype = self._info, self._dtype
        differentiable = bool(info.supports_autograd and format_of(dtype))
        differentiable &= dtype in info.supported_backward_dtypes("cpu")
        with warnings.catch_warnings(action="ignore"):
            samples = [
                sample for sample in samples_of(info, dtype, differentiable) if sample.elements <= _MOST_ELEMENTS
            ]
            # What cannot be judged is listed once, with the reason.
            if _UNINITIALISED.fullmatch(self._op):
                return self._skipped(samples, "its output is uninitialised memory")
            may_be_random = _SEEDER in getattr(getattr(info.op, "__code__", None), "co_names", ())
            random = list(filter(self._is_random, samples if may_be_random else samples[:1]))
            if random and not may_be_random:
                random = samples
            samples = [sample for sample in samples if not any(sample is each for each in random)]
            own = self._named(samples)
            large = self._named(self._larger(samples, differentiable))
            cases = [self._case(name, sample) for name, sample in (_some(own, _MOST_FORWARD) | large).items()]
            backward = [
                self._case(name, sample, backward=True)
                for name, sample in (_some(own, _MOST_BACKWARD) | large).items()
                if differentiable and _has_gradient(sample) and (name in own or self._accepts(sample, backward=True))
            ]
        if self._op in WITHOUT_GRADIENT:
            reason = "its gradient depends on which of the right answers it gave"
            backward = [replace(case, skip=reason) for case in backward[:1]]
        return cases + backward + self._skipped(random, "its output is random")

    def _skipped(self, samples: list[Sample], reason: str) -> list[Case]:
        return [replace(self._case(*named), skip=reason) for named in _some(self._named(samples), 1).items()]

    def _is_random(self, sample: Sample) -> bool:
        before = torch.get_rng_state()
        return self._accepts(sample) and not torch.equal(before, torch.get_rng_state())

    def _larger(self, samples: list[Sample], differentiable: bool) -> list[Sample]:
        info, op, dtype = self._info, self._op, self._dtype
        arity = 1 if isinstance(info, UnaryUfuncInfo) else 2 if isinstance(info, BinaryUfuncInfo) else 0
        if arity:
            return list(filter(self._accepts, harder.elementwise(samples, op, arity, dtype, differentiable)))
        grown = harder.grown(samples, op, dtype, lambda new: harder.is_affordable(self._fn, new) and self._accepts(new))
        is_main_variant = info.variant_test_name in ("", "bilinear")
        return [*grown, *filter(self._accepts, harder.realistic(op, dtype, differentiable) if is_main_variant else ())]

    def _accepts(self, sample: Sample, backward: bool = False) -> bool:
        try:
            call = Call(self._fn, sample.draw(Make(0, self._dtype), backward)).copy()
            observe(self._case("", sample), call, backward)
        except Exception:
            return False
        return True

    def _case(self, name: str, sample: Sample, backward: bool = False) -> Case:
        words = ("backward" if backward else "", self._info.variant_test_name, name)
        profiles: tuple[str, ...] | None = None if sample.is_large else _SMALL_PROFILES
        if backward:
            profiles = _LARGE_BACKWARD_PROFILES if sample.is_large else ()
        return Case(
            CaseKey(self._op, dtype_name(self._dtype), " ".join(filter(None, words))),
            self._fn,
            partial(sample.draw, differentiable=backward),
            profiles=profiles,
            gradients_only=backward,
            only_torch=True,
        )

    def _named(self, samples: list[Sample]) -> dict[str, Sample]:
        """By content. Those that differ only in the values that they were given are told apart by a digest."""
        alike = defaultdict(list)
        for sample in samples:
            alike[sample.describe(self._dtype)].append(sample)
        named = {}
        for text, group in alike.items():
            for sample in group:
                given = [operand for operand in sample.operands if not isinstance(operand, Free)]
                is_ambiguous = len(text) > MAX_NAME or (len(group) > 1 and given)
                named[f"{clip(text, MAX_NAME)} #{digest([text, *given])[:6]}" if is_ambiguous else text] = sample
        return named


def _has_gradient(sample: Sample) -> bool:
    return any(operand.requires_grad and 0 not in operand.shape for operand in sample.operands)


def _some(named: dict[str, Sample], count: int) -> dict[str, Sample]:
    """A hash picks them, so that a sample that torch adds displaces at most one."""
    kept = set(sorted(named, key=lambda name: digest([name]))[:count])
    return {name: sample for name, sample in named.items() if name in kept}
