"""What the backends share that take a graph: a case is captured as a function from tensors to tensors."""

import time
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram

from opboard_worker.backends.base import Call, Program, Unsupported
from opboard_worker.backends.errors import first_line
from opboard_worker.digests import digest
from opboard_worker.tensors import is_plain
from opboard_worker.trees import leaves, map_leaves, tensors_in

Tensors = Sequence[torch.Tensor]
_COMPUTED = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool)


@dataclass(frozen=True)
class _Slot:
    position: int
    is_number: bool = False


def distinct_tensors(call: Call) -> list[torch.Tensor]:
    return list({id(tensor): tensor for tensor in call.tensors}.values())


class Flat(torch.nn.Module):
    """Takes a call's distinct tensors, and returns what is computed from them. All else is held as it was."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        parts = (call.fn, *leaves(call.args))
        self.held = torch.nn.ModuleList(part for part in parts if isinstance(part, torch.nn.Module))
        slots = {id(tensor): _Slot(position) for position, tensor in enumerate(distinct_tensors(call))}
        fn, args = call.fn, map_leaves(lambda leaf: slots.get(id(leaf), leaf), call.args)
        # In a closure, as a capture takes back whatever its module's attributes were set to.
        seen: dict[str, Any] = {}
        self._call: Callable[[Tensors], Any] = lambda tensors: fn(*_filled(args, tensors))
        self._seen: Callable[[], dict[str, Any]] = lambda: seen

    def forward(self, *tensors: torch.Tensor) -> tuple[Any, ...]:
        versions = [tensor._version for tensor in tensors]
        computed: list[Any] = []

        def slot(leaf: Any) -> Any:
            if not isinstance(leaf, _COMPUTED):
                return leaf
            computed.append(leaf)
            return _Slot(len(computed) - 1, not isinstance(leaf, torch.Tensor))

        self._seen()["outputs"] = map_leaves(slot, self._call(tensors))
        self._seen()["mutates"] = versions != [tensor._version for tensor in tensors]
        return tuple(computed)

    @property
    def mutates(self) -> bool:
        return bool(self._seen()["mutates"])

    def outputs_from(self, computed: Sequence[Any]) -> Any:
        return _filled(self._seen()["outputs"], computed)


def _filled(template: Any, values: Sequence[Any]) -> Any:
    def fill(leaf: Any) -> Any:
        if not isinstance(leaf, _Slot):
            return leaf
        value = values[leaf.position]
        return value.item() if leaf.is_number and isinstance(value, torch.Tensor) else value

    return map_leaves(fill, template)


@dataclass(frozen=True)
class Runner:
    """A graph that a backend has built. Only the function that `bind` returns is timed."""

    bind: Callable[[Tensors], Callable[[], Any]]
    fetch: Callable[[Any], Sequence[Any]] = list  # from that function's answer to torch's tensors
    bind_for_timing: Callable[[Tensors], Callable[[], Any]] | None = None  # where `bind` also carries the answer back


class CapturedProgram(Program):
    """Builds a graph for each set of constants and dtypes, and of the shapes and strides if it minds those."""

    minds_shapes = minds_strides = True
    has_fixed_shapes = True  # a case whose shapes change between calls is then unsupported
    has_gradients = False

    def __init__(self) -> None:
        self._built: dict[Hashable, tuple[Flat, Runner]] = {}
        self._described: list[Call] = []  # held, so that the ids in those keys stay theirs
        self._shapes: list[torch.Size] | None = None

    @abstractmethod
    def build(self, flat: Flat, tensors: Tensors) -> Runner:
        """`tensors` must be left as they are."""

    def __call__(self, call: Call) -> Any:
        flat, runner = self._runner_for(call)
        return flat.outputs_from(runner.fetch(runner.bind(distinct_tensors(call))()))

    def bound(self, call: Call) -> Callable[[], object]:
        runner = self._runner_for(call)[1]
        return (runner.bind_for_timing or runner.bind)(distinct_tensors(call))

    def _runner_for(self, call: Call) -> tuple[Flat, Runner]:
        if call.needs_gradients and not self.has_gradients:
            raise Unsupported("it computes no gradients")
        shapes = [tensor.shape for tensor in call.tensors]
        if self.has_fixed_shapes and self._shapes not in (None, shapes):
            raise Unsupported("its graphs have fixed shapes, and this case changes them between calls")
        self._shapes = shapes
        key = self._fixed_by_a_graph(call)
        if key not in self._built:
            start, example = time.perf_counter_ns(), call.copy()
            flat = Flat(example)
            self._built[key] = flat, self.build(flat, distinct_tensors(example))
            self._described.append(call)
            self.compile_ns = self.compile_ns or time.perf_counter_ns() - start
        return self._built[key]

    def _fixed_by_a_graph(self, call: Call) -> Hashable:
        """All of a call but the values of its tensors. A module's weights are part of the graph."""
        slots = {id(tensor): position for position, tensor in enumerate(distinct_tensors(call))}

        def describe(value: Any) -> Any:
            if id(value) in slots:
                strides = value.stride() if self.minds_strides and is_plain(value) else None
                return slots[id(value)], value.dtype, value.shape if self.minds_shapes else None, strides
            if isinstance(value, torch.Tensor | np.ndarray):
                return digest([value])
            if isinstance(value, torch.nn.Module):
                return type(value), describe(vars(value))
            if isinstance(value, list | tuple | set | dict):
                return type(value), *map(describe, value.items() if isinstance(value, dict) else value)
            # Not by equality or hash, which take -1 for -2 and 0.0 for -0.0.
            return repr(value) if isinstance(value, Number | np.generic | str | slice | torch.device) else id(value)

        return describe(call.fn), describe(call.args)


def export(flat: Flat, tensors: Tensors) -> ExportedProgram:
    return torch.export.export(flat, tuple(tensors), strict=False)


def inferred_outputs(exported: ExportedProgram) -> list[Any]:
    return [getattr(node, "meta", {}).get("val", node) for node in exported.graph.output_node().args[0]]


def _export_or_give_up(flat: Flat, tensors: Tensors) -> ExportedProgram:
    """What torch cannot hand over is no fault of the framework's."""
    if not all(map(is_plain, tensors)):
        raise Unsupported("it takes neither sparse nor quantized tensors from torch")
    try:
        exported = export(flat, tensors)
    except Exception as error:
        raise Unsupported(f"torch.export cannot capture it: {first_line(error)}") from None
    if flat.mutates:
        raise Unsupported("it cannot write to torch's tensors in place")
    if not all(map(is_plain, tensors_in(inferred_outputs(exported)))):
        raise Unsupported("it returns neither sparse nor quantized tensors to torch")
    return exported


class ForeignProgram(CapturedProgram):
    """For a framework other than torch, which is handed the exported graph."""

    minds_strides = False

    @abstractmethod
    def translate(self, exported: ExportedProgram, tensors: Tensors) -> Runner: ...

    def build(self, flat: Flat, tensors: Tensors) -> Runner:
        exported = _export_or_give_up(flat, tensors)
        if not any(node.op == "call_function" for node in exported.graph.nodes):
            self.fallback = "torch settled the answer while capturing the graph, and left nothing to compute"
            return Runner(lambda tensors: partial(exported.module(), *tensors))
        return self.translate(exported, tensors)
