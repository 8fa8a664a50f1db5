"""From torch's exported graph to a function of Paddle tensors, which serves in dynamic and in static mode."""

import inspect
import operator
from dataclasses import dataclass
from typing import Any

import paddle
import torch
from torch.export import ExportedProgram
from torch.fx import Node

from opboard_worker.backends.base import Unsupported
from opboard_worker.backends.paddle.table import COMPARING, PROMOTING, TABLE, Entry
from opboard_worker.tensors import dtype_name
from opboard_worker.trees import leaves

_CHECKS = ("aten::_assert_", "aten::sym_constrain_")  # torch's notes to itself
_PLACEMENT = ("device", "layout", "memory_format", "pin_memory")


def paddle_dtype(dtype: torch.dtype) -> Any:
    if not hasattr(paddle, dtype_name(dtype)):
        raise Unsupported(f"Paddle has no {dtype_name(dtype)}")
    return getattr(paddle, dtype_name(dtype))


@dataclass(frozen=True)
class _Step:
    node: Node
    entry: Entry
    kwargs: dict[str, Any]
    operand_type: torch.dtype | None


class Translation:
    """Takes the graph's inputs: `weights`, then the case's own tensors."""

    def __init__(self, exported: ExportedProgram, table: dict[str, Entry] = TABLE) -> None:
        held = {**exported.state_dict, **exported.constants}
        self.weights = [held[spec.target].detach() for spec in exported.graph_signature.input_specs if spec.target]
        self._inputs = [node for node in exported.graph.nodes if node.op == "placeholder"]
        self._outputs = list(exported.graph.output_node().args[0])
        calls = [node for node in exported.graph.nodes if node.op == "call_function"]
        self._steps = [_step(node, table) for node in calls if not _name(node).startswith(_CHECKS)]

    @property
    def operators(self) -> list[str]:
        return sorted({_name(step.node).rpartition(":")[2] for step in self._steps} - {"getitem"})

    def __call__(self, *tensors: Any) -> list[Any]:
        values = dict(zip(self._inputs, tensors, strict=True))

        def argument(given: Any, cast_to: torch.dtype | None) -> Any:
            if isinstance(given, list | tuple):
                return [argument(item, cast_to) for item in given]
            if isinstance(given, torch.dtype):
                return paddle_dtype(given)
            if not isinstance(given, Node):
                return given
            is_cast = cast_to is not None and _dtype(given) != cast_to
            return paddle.cast(values[given], paddle_dtype(cast_to)) if cast_to and is_cast else values[given]

        for step in self._steps:
            args = [argument(given, step.operand_type) for given in step.node.args]
            values[step.node] = step.entry(*args, **{key: argument(value, None) for key, value in step.kwargs.items()})
        return [values[node] for node in self._outputs]


def _name(node: Node) -> str:
    return str(getattr(getattr(node.target, "_schema", None), "name", None) or getattr(node.target, "__name__", ""))


def _dtype(node: Node) -> torch.dtype | None:
    return getattr(node.meta.get("val"), "dtype", None)


def _step(node: Node, table: dict[str, Entry]) -> _Step:
    name = _name(node)
    if node.target is operator.getitem:
        return _Step(node, operator.getitem, {}, None)
    if name not in table:
        raise Unsupported(f"{name} has no translation to Paddle")
    if any(isinstance(leaf, complex | torch.device) for leaf in leaves(node.args)):
        raise Unsupported(f"{name} has no translation to Paddle with a complex number or a device as an argument")
    kwargs = {key: value for key, value in node.kwargs.items() if key not in _PLACEMENT}
    try:
        inspect.signature(table[name]).bind(*node.args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"{node.target} has no translation to Paddle in this form: {error}") from None
    return _Step(node, table[name], kwargs, _operand_type(node, name.removeprefix("aten::")))


def _operand_type(node: Node, name: str) -> torch.dtype | None:
    """Paddle's rules of promotion are not torch's, so the casts that torch implies are spelled out."""
    if name in COMPARING:
        operands: list[Any] = [arg.meta["val"] if isinstance(arg, Node) else arg for arg in node.args[:2]]
        return torch.result_type(*operands)
    return _dtype(node) if name in PROMOTING or name in ("cat", "stack") else None
