"""Makes a failing call smaller for as long as it still fails in the same way."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from opboard_worker.inputs.call import Call
from opboard_worker.tensors import is_plain
from opboard_worker.trees import map_leaves
from opboard_worker.verdict.findings import Finding

_SECONDS = 45.0
_LENGTHS = (1, 16, 64)  # one element, or enough of them to reach a vectorised loop


def shrink(call: Call, finding: Finding | None, still_fails: Callable[[Call], bool]) -> Call:
    deadline = time.monotonic() + _SECONDS

    def first_failing(candidates: Iterator[Call]) -> Call | None:
        for candidate in candidates:
            if time.monotonic() > deadline:
                break
            if _size(candidate) < _size(call) and still_fails(candidate):
                return candidate
        return None

    if not all(map(is_plain, call.tensors)):
        return call
    if finding and finding.index and (smallest := first_failing(_worst_element(call, finding))):
        return smallest
    while smaller := first_failing(_parts(call)):
        call = smaller
    return call


def _size(call: Call) -> int:
    return sum(tensor.numel() for tensor in call.tensors)


def _each_tensor(call: Call, change: Callable[..., torch.Tensor], *arguments: Any) -> Call:
    changed = {id(each): change(each.detach(), *arguments).requires_grad_(each.requires_grad) for each in call.tensors}
    return Call(call.fn, map_leaves(lambda leaf: changed.get(id(leaf), leaf), call.args))


def _worst_element(call: Call, finding: Finding) -> Iterator[Call]:
    def repeated(tensor: torch.Tensor, length: int) -> torch.Tensor:
        return tensor.expand(finding.details["shape"])[finding.index].repeat(length) if tensor.ndim else tensor

    try:
        yield from [_each_tensor(call, repeated, length) for length in _LENGTHS]
    except RuntimeError:
        return  # an input does not broadcast to the output


def _parts(call: Call) -> Iterator[Call]:
    """Dimensions of equal size usually belong together, so they are cut together, and then one at a time."""
    sizes = sorted({size for tensor in call.tensors for size in tensor.shape if size > 1}, reverse=True)
    for size in sizes:
        dims = sorted(
            {dim - each.ndim for each in call.tensors for dim, length in enumerate(each.shape) if length == size}
        )
        for only_dim in (None, *(dims if len(dims) > 1 else ())):
            kept = (size + 1) // 2
            for start in (0, size - kept):
                yield _each_tensor(call, _cut, size, only_dim, start, kept)


def _cut(tensor: torch.Tensor, size: int, only_dim: int | None, start: int, kept: int) -> torch.Tensor:
    for dim in range(-tensor.ndim, 0):
        if tensor.shape[dim] == size and only_dim in (None, dim):
            tensor = tensor.narrow(dim, start, kept)
    return tensor.clone()
