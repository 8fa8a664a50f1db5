"""Nested tuples, lists and dicts: the shape of a call's arguments and of its outputs."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import torch


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(change, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple) and not isinstance(tree, torch.Size):
        items = [map_leaves(change, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_make") else type(tree)(items)
    return change(tree)


def named_leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, torch.Tensor):
        yield name, tree
    elif isinstance(tree, list | tuple | dict):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from named_leaves(item, f"{name}[{key!r}]")
    elif is_dataclass(tree):
        for field in fields(tree):
            yield from named_leaves(getattr(tree, field.name), f"{name}.{field.name}")
    else:
        yield name, tree


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, list | tuple | dict):
        return [leaf for item in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(item)]
    return [tree]


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, torch.Tensor)]
