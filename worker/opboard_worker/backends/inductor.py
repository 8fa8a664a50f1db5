"""`inductor`: `torch.compile` with its default compiler."""

import re
import time
from collections.abc import Callable
from typing import Any, ClassVar
from unittest import mock

import torch
import torch._dynamo
from torch._inductor.compile_fx import compile_fx
from torch._inductor.cpp_builder import get_cpp_compiler
from torch._inductor.graph import GraphLowering

from opboard_worker.backends.base import Engine, Program, Unavailable
from opboard_worker.backends.devices import Device
from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call
from opboard_worker.trees import leaves
from opboard_worker.verdict import operators
from opboard_worker.verdict.trace import TORCH_NAMESPACES

_HANDED_OVER = re.compile(rf"^[^#\n]*?\b(?:extern_kernels|{'|'.join(TORCH_NAMESPACES)})\.(\w+)[\w.]*\(", re.MULTILINE)
_NEEDS_NO_KERNEL = operators.VIEWS | {"reshape", "set", "resize", "conj", "neg_view"}


class Inductor(Engine):
    promises: ClassVar[frozenset[str]] = Engine.promises | {"stride"}

    def __init__(self, name: str, device: Device) -> None:
        super().__init__(name, device)
        if device.torch.type == "cpu":
            try:
                get_cpp_compiler()
            except RuntimeError:
                raise Unavailable("it needs a C++ compiler, such as g++") from None

    def prepare(self, case: Case, call: Call) -> Program:
        return _Compiled()


def _entry(fn: Callable[..., Any], *args: Any) -> tuple[bool, Any]:
    return torch.compiler.is_compiling(), fn(*args)


class _Compiled(Program):
    def __init__(self) -> None:
        # Dynamo stops compiling a function after a few variants, and every case enters through the same one.
        torch._dynamo.reset()
        self._compiled = torch.compile(_entry, backend=self._compile, fullgraph=True, dynamic=False)

    def __call__(self, call: Call) -> Any:
        try:
            was_compiled, outputs = self._compiled(call.fn, *call.args)
        except torch._dynamo.exc.Unsupported as reason:
            if self.fallback:
                raise
            self.fallback = f"part of it ran eagerly, after a graph break: {str(reason).strip().splitlines()[0]}"
            self._compiled = torch.compile(_entry, backend=self._compile, dynamic=False)
            return self(call)
        if not was_compiled:
            self.fallback = self.fallback or "torch.compile ran it eagerly"
        return outputs

    def _compile(self, graph: torch.fx.GraphModule, example_inputs: list[Any]) -> Callable[..., Any]:
        inferred = [getattr(node, "meta", {}).get("example_value") for node in leaves(graph.graph.output_node().args)]
        start = time.perf_counter_ns()
        with (
            mock.patch.object(GraphLowering, "save_output_code", self._inspect),
            torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
        ):
            compiled: Any = compile_fx(graph, example_inputs)
        self.compile_ns = self.compile_ns or time.perf_counter_ns() - start
        unchecked = [inferred]

        def run(*args: Any) -> Any:
            outputs = compiled(*args)
            if unchecked:
                self.check_inference(unchecked.pop(), outputs)
            return outputs

        return run

    def _inspect(self, code: str) -> None:
        wrapper = code[code.find("def call(") : code.find("def get_args(")]
        handed_over = {operators.short_name(name) for name in _HANDED_OVER.findall(wrapper)} - _NEEDS_NO_KERNEL
        if handed_over:
            self.fallback = (
                self.fallback or f"Inductor generated no kernel for {', '.join(sorted(handed_over))}: ATen computed it"
            )
