"""From `op_db`'s entries to cases."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

from opboard.dtypes import DTYPES
from opboard.models import MAX_NAME, clip
from opboard_worker.cases.definition import Case, CaseKey, operator_name
from opboard_worker.cases.opinfo import harder
from opboard_worker.cases.opinfo.samples import Free, Sample, samples_of
from opboard_worker.digests import digest
from opboard_worker.inputs.make import Make
from opboard_worker.tensors import dtype_name, format_of
from opboard_worker.verdict.canonical import WITHOUT_GRADIENT

# OpInfo's samples are many and tiny, and are there for their attributes; values are tried on the large ones.
_SMALL_PROFILES = ("special", "nan", "transposed")
_BACKWARD_PROFILES = ("positive", "transposed", "channels_last")
_MOST_SAMPLES = 64
_MOST_BACKWARD = 24

_UNINITIALISED = "empty empty_like empty_permuted empty_strided new_empty new_empty_strided resize_ resize_as_"
_SKIPPED = dict.fromkeys(_UNINITIALISED.split(), "its output is uninitialised memory")


def groups() -> Iterator[tuple[str, str, Callable[[], list[Case]]]]:
    for info in op_db:
        supported = {dtype_name(dtype): dtype for dtype in info.supported_dtypes("cpu")}
        for name in filter(supported.__contains__, DTYPES):
            yield operator_name(info.name), name, partial(_cases, info, supported[name])


def _cases(info: Any, dtype: torch.dtype) -> list[Case]:
    op = operator_name(info.name)
    differentiable = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    differentiable = differentiable and format_of(dtype) is not None
    function = info.op

    def fn(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)

    def accepts(sample: Sample) -> bool:
        try:
            fn(*sample.draw(Make(0, dtype), differentiable=False))
        except Exception:
            return False
        return True

    with warnings.catch_warnings(action="ignore"):
        own = samples_of(info, dtype, differentiable)
        arity = 1 if isinstance(info, UnaryUfuncInfo) else 2 if isinstance(info, BinaryUfuncInfo) else 0
        if op in _SKIPPED:
            large = []
        elif arity:
            large = list(filter(accepts, harder.elementwise(own, arity, dtype, differentiable)))
        else:
            large = list(harder.grown(own, op, dtype, accepts))
        if not info.variant_test_name or info.variant_test_name == "bilinear":
            large += filter(accepts, harder.realistic(op, dtype, differentiable))

    def make_case(name: str, sample: Sample, backward: bool) -> Case:
        prefix = "".join(f"{word} " for word in ("backward" * backward, info.variant_test_name) if word)
        return Case(
            CaseKey(op, dtype_name(dtype), prefix + name),
            fn,
            partial(sample.draw, differentiable=backward),
            profiles=_BACKWARD_PROFILES[: 3 * sample.is_large]
            if backward
            else None
            if sample.is_large
            else _SMALL_PROFILES,
            skip=_SKIPPED.get(op) or (_NO_GRADIENT if backward and op in WITHOUT_GRADIENT else None),
            gradients_only=backward,
            only_torch=True,
        )

    named, named_large = _named(own, dtype), _named(large, dtype)
    forward = {**_first(named, 1 if op in _SKIPPED else _MOST_SAMPLES), **named_large}
    backward = {**_first(named, _MOST_BACKWARD), **named_large} if differentiable else {}
    return [
        *(make_case(name, sample, False) for name, sample in forward.items()),
        *(make_case(name, sample, True) for name, sample in backward.items() if _has_gradient(sample)),
    ]


_NO_GRADIENT = "its gradient depends on which of the right answers it gave"


def _has_gradient(sample: Sample) -> bool:
    return any(operand.requires_grad and 0 not in operand.shape for operand in sample.operands)


def _named(samples: list[Sample], dtype: torch.dtype) -> dict[str, Sample]:
    """By content. Samples that differ only in the values that they were given are told apart by a digest of those."""
    alike = defaultdict(list)
    for sample in samples:
        alike[sample.describe(dtype)].append(sample)
    named = {}
    for text, group in alike.items():
        for sample in group:
            given = [operand for operand in sample.operands if not isinstance(operand, Free)]
            is_ambiguous = len(text) > MAX_NAME or (len(group) > 1 and given)
            named[f"{clip(text, MAX_NAME)} #{digest([text, *given])[:6]}" if is_ambiguous else text] = sample
    return named


def _first(named: dict[str, Sample], count: int) -> dict[str, Sample]:
    """A hash picks them, so that a sample that torch adds displaces at most one."""
    kept = set(sorted(named, key=lambda name: digest([name]))[:count])
    return {name: sample for name, sample in named.items() if name in kept}
