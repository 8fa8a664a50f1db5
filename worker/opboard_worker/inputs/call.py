"""A callable with its arguments, and copies of them that share nothing with the original."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from opboard_worker.tensors import flat_storage, is_plain, widest
from opboard_worker.trees import leaves, map_leaves, tensors_in

# Takes a storage as a flat tensor, and returns a new one.
Convert = Callable[[torch.Tensor], torch.Tensor]


def widen(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(widest(tensor.dtype), copy=True)


@dataclass(frozen=True)
class Call:
    fn: Callable[..., Any]
    args: tuple[Any, ...]

    @cached_property
    def tensors(self) -> list[torch.Tensor]:
        return tensors_in(self.args)

    @property
    def weights(self) -> list[torch.Tensor]:
        modules = [leaf for leaf in (self.fn, *leaves(self.args)) if isinstance(leaf, torch.nn.Module)]
        return [tensor for module in modules for tensor in (*module.parameters(), *module.buffers())]

    @property
    def needs_gradients(self) -> bool:
        return any(tensor.requires_grad for tensor in self.tensors)

    def copy(self, convert: Convert = torch.clone) -> "Call":
        """Strides, offsets, `requires_grad` and the memory that arguments share with each other all carry over."""
        copier = _Copier(convert)
        return Call(copier(self.fn), map_leaves(copier, self.args))

    def to(self, device: torch.device) -> "Call":
        """An argument that names a device, as a factory function takes, then names this one."""
        moved = self.copy(lambda flat: flat.to(device, copy=True))
        return Call(moved.fn, map_leaves(lambda leaf: device if isinstance(leaf, torch.device) else leaf, moved.args))


class _Copier:
    def __init__(self, convert: Convert) -> None:
        self._convert = convert
        self._copies: dict[int, torch.Tensor] = {}
        self._storages: dict[tuple[int, torch.dtype], torch.Tensor] = {}

    def __call__(self, leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            if id(leaf) not in self._copies:
                self._copies[id(leaf)] = self._tensor(leaf).requires_grad_(leaf.requires_grad)
            return self._copies[id(leaf)]
        if isinstance(leaf, torch.nn.Module):
            return copy.deepcopy(leaf)._apply(self._convert)
        return leaf.copy() if isinstance(leaf, np.ndarray) else leaf

    def _tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        if not is_plain(tensor):
            return self._convert(tensor.detach())
        key = tensor.untyped_storage().data_ptr(), tensor.dtype
        if key not in self._storages or not key[0]:
            self._storages[key] = self._convert(flat_storage(tensor))
        flat = self._storages[key]
        view = flat.new_empty(0).set_(flat.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
        view = view.conj() if tensor.is_conj() else view
        return torch._neg_view(view) if tensor.is_neg() else view
