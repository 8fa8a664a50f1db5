"""A fault that was found, in words and as evidence."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from opboard_worker.inputs.draws import Draw
from opboard_worker.tensors import Array, dtype_name, is_plain, to_array

_VECTOR_WIDTHS = (8, 16, 32, 64)
_MOST_INPUTS = 8


@dataclass(frozen=True)
class Finding:
    property: str  # value, special, gradient, mutation, structure, shape, dtype, alias, stride or inference
    value_name: str
    expected: Any
    actual: Any
    index: tuple[int, ...] | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def evidence(self, draw: Draw) -> dict[str, Any]:
        return {
            "property": self.property,
            "draw": draw.name,
            "output": self.value_name,
            **({} if self.index is None else {"index": list(self.index)}),
            "expected": _plain(self.expected),
            "actual": _plain(self.actual),
            **{key: _plain(value) for key, value in self.details.items() if key != "shape"},
            "inputs": [self._describe(tensor) for tensor in draw.call.tensors[:_MOST_INPUTS]],
        }

    def message(self, draw: Draw) -> str:
        on = f"on the {draw.name} draw"
        if self.index is None:
            subject = (
                self.value_name if self.property in ("mutation", "value") else f"{self.property} of {self.value_name}"
            )
            return f"{subject}: expected {self.expected}, got {self.actual}, {on}"
        place = f"{self.value_name} at {list(self.index)}" if self.index else self.value_name
        allowed = self.details.get("allowed")
        margin = f" ± {allowed:.3g}" if allowed and np.isfinite(self.expected) else ""
        operands = [item["value"] for item in self.evidence(draw)["inputs"] if "value" in item]
        there = f"; inputs there: {', '.join(map(_shown, operands))}" if operands else ""
        count = f"{self.details['bad']} of {self.details['of']} wrong: {self.details['where']}"
        return f"{place}: expected {_shown(self.expected)}{margin}, got {_shown(self.actual)}, {on} ({count}{there})"

    def _describe(self, tensor: torch.Tensor) -> dict[str, Any]:
        described: dict[str, Any] = {"shape": list(tensor.shape), "dtype": dtype_name(tensor.dtype)}
        if is_plain(tensor):
            described["strides"] = list(tensor.stride())
        if self.index is not None and (tensor.ndim == 0 or tuple(tensor.shape) == self.details["shape"]):
            described["value"] = _plain(to_array(tensor)[self.index if tensor.ndim else ()])
        return described


def wrong_elements(property: str, name: str, used: Array, actual: Array, expected: Array, allowed: Any) -> Finding:
    """The worst of the elements that `used` more than their allowed error."""
    index = tuple(int(i) for i in np.unravel_index(np.argmax(used), used.shape))
    wrong = used > 1
    details = {
        "allowed": float(np.broadcast_to(allowed, used.shape)[index]),
        "bad": int(wrong.sum()),
        "of": used.size,
        "where": where(wrong),
        "shape": used.shape,
    }
    got, wanted = actual[index].item(), expected[index].item()
    is_special = not (np.isfinite(got) and np.isfinite(wanted)) or got == wanted
    return Finding("special" if is_special and property == "value" else property, name, wanted, got, index, details)


def where(wrong: Array) -> str:
    """Where the wrong elements lie, which often says which loop is at fault."""
    count = int(wrong.sum())
    if count >= 0.99 * wrong.size:
        return "everywhere"
    if count == 1:
        return "one element"
    rows = wrong.reshape(-1, wrong.shape[-1])
    for lines in (rows.reshape(1, -1), rows):
        length = lines.shape[1]
        for body in {length - length % width for width in _VECTOR_WIDTHS} - {0, length}:
            if not lines[:, :body].any():
                return "the tail only"
            if lines[:, :body].all() and not lines[:, body:].any():
                return "all but the tail"
    if min(rows.shape) > 1 and rows.any(axis=1).sum() == 1:
        return "one row"
    if min(rows.shape) > 1 and rows.any(axis=0).sum() == 1:
        return "one column"
    return "most elements" if 2 * count > wrong.size else "scattered"


def _plain(value: Any) -> Any:
    """As JSON can carry it without loss."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, str) or (isinstance(value, int) and abs(value) <= 2**53) else str(value)


def _shown(value: Any) -> str:
    if isinstance(value, float) and value and abs(value) < 3e38 and float(np.float32(value)) == value:
        return str(np.float32(value))
    return str(value)
