"""`static-runtime`: TorchScript's runtime for inference, with out-variant kernels and reused buffers."""

import warnings
from functools import partial
from typing import Any, ClassVar

import torch
from torch.jit._trace import TracerWarning

from opboard_worker.backends.base import Call, Case, Device, Engine, Program, Unavailable, Unsupported
from opboard_worker.backends.captured import CapturedProgram, Flat, Runner, Tensors, export
from opboard_worker.backends.errors import first_line
from opboard_worker.trees import leaves


class StaticRuntime(Engine):
    promises: ClassVar[frozenset[str]] = frozenset({"mutation"})  # it turns views into copies, and copies into aliases

    def __init__(self, name: str, device: Device) -> None:
        super().__init__(name, device)
        if device.torch.type != "cpu":
            raise Unavailable("it runs only on the CPU")

    @classmethod
    def device_names(cls) -> list[str]:
        return ["cpu"]

    def prepare(self, case: Case, call: Call) -> Program:
        return _Static()


class _Static(CapturedProgram):
    """One graph serves every shape and layout, so that what it keeps between calls is put to the test."""

    minds_shapes = minds_strides = has_fixed_shapes = False
    proof = "Static Runtime ran its traced graph"

    def build(self, flat: Flat, tensors: Tensors) -> Runner:
        in_eager = flat.outputs_from(flat(*Call(flat.forward, tuple(tensors)).copy().args))
        if any(isinstance(leaf, int | float | complex) for leaf in leaves(in_eager)):
            raise Unsupported("TorchScript's tracer records no Python numbers")
        try:
            with warnings.catch_warnings(record=True, action="always", category=TracerWarning) as warned:
                traced = torch.jit.trace(flat, tuple(tensors), check_trace=False)
            if any(warning.category is TracerWarning for warning in warned or ()):
                self._allow_only_sizes_as_constants(flat, tensors)
        except Exception as error:
            raise Unsupported(f"TorchScript cannot trace it: {first_line(error)}") from None
        if "prim::PythonOp" in str(traced.inlined_graph):
            raise Unsupported("it cannot call back into Python")
        module = torch._C._jit_to_static_module(traced._c)
        return Runner(lambda tensors: partial(module, *tensors), _as_list)

    def _allow_only_sizes_as_constants(self, flat: Flat, tensors: Tensors) -> None:
        """The tracer warned that it took something for a constant. `torch.export` can tell a size from a value."""
        self.has_fixed_shapes = True
        if any(
            isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool)
            for node in export(flat, tensors).graph.nodes
        ):
            raise Unsupported("it would take a tensor's value for a constant")


def _as_list(outputs: Any) -> list[Any]:
    return list(outputs) if isinstance(outputs, tuple) else [outputs]
