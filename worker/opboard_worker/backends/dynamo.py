"""Any backend that is registered with `torch.compile`, under its own name."""

import importlib.util
import time
import types
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import torch
import torch._dynamo
from torch._C._dynamo.eval_frame import reset_code

from opboard_worker.backends.base import Call, Case, Device, Engine, Program, Unavailable
from opboard_worker.backends.compiling import compiling
from opboard_worker.backends.errors import first_line
from opboard_worker.tensors import memory_of
from opboard_worker.trees import leaves, tensors_in

Compiled = Callable[..., Any]
Note = Callable[[bool], None]  # told whether the outputs are all views of the inputs

# Torch registers these whether or not they are there.
_PACKAGE_OF_BACKEND = {"openxla": "torch_xla", "openxla_eval": "torch_xla", "tvm": "tvm"}


class Dynamo(Engine):
    promises: ClassVar[frozenset[str]] = Engine.promises | {"stride"}

    def __init__(self, name: str, device: Device) -> None:
        super().__init__(name, device)
        self._backend = name.partition(":")[0]
        if (package := _PACKAGE_OF_BACKEND.get(self._backend)) and not importlib.util.find_spec(package):
            raise Unavailable(f"{package} is not installed")
        if self._backend == "cudagraphs" and device.torch.type != "cuda":
            raise Unavailable("it captures only CUDA kernels")

    def prepare(self, case: Case, call: Call) -> Program:
        return DynamoProgram(self._backend, torch._dynamo.lookup_backend(self._backend))


def _entry(fn: Callable[..., Any], *args: Any) -> tuple[bool, Any]:
    return torch.compiler.is_compiling(), fn(*args)


class _OnlyCompiling(Exception):
    pass


class DynamoProgram(Program):
    def __init__(self, name: str, compiler: Callable[..., Any], dynamic: bool = False) -> None:
        self._name, self._compiler, self._dynamic = name, compiler, dynamic
        # Dynamo keeps what it compiled on the code object, so each case enters through one of its own.
        self._entry = types.FunctionType(_entry.__code__.replace(), globals())
        self._compiled = torch.compile(self._entry, backend=self._backend, fullgraph=True, dynamic=dynamic)
        self._is_whole = True
        self._only_compiling = False
        self.proof = f"Dynamo traced all of it, and it left {name} nothing to compute"

    def __del__(self) -> None:
        with suppress(Exception):  # at exit, torch may be gone
            reset_code(self._entry.__code__)

    def __call__(self, call: Call) -> Any:
        try:
            with compiling():
                was_compiled, outputs = self._compiled(call.fn, *call.args)
        except torch._dynamo.exc.Unsupported as reason:
            if not self._is_whole:
                raise
            self._allow_breaks(first_line(reason))
            return self(call)
        if not was_compiled:
            self.fallback = self.fallback or "torch.compile ran it eagerly"
        return outputs

    def bound(self, call: Call) -> Callable[[], object]:
        return partial(self._compiled, call.fn, *call.args)

    def compile_for(self, call: Call) -> None:
        """Without running it. What goes wrong here goes wrong again, and is reported, when it is called."""
        self._only_compiling = True
        with suppress(Exception), compiling(), torch.set_grad_enabled(call.needs_gradients):
            self._compiled(call.fn, *call.args)
        self._only_compiling = False

    def compile_graph(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> tuple[Compiled, Note]:
        """The compiled graph, and what to note down when it has run."""
        compiled = self._compiler(graph, inputs)

        def note(only_views: bool) -> None:
            self.proof = f"{self._name} compiled its graph, which ran"
            if compiled is None or getattr(compiled, "__self__", compiled) is graph:
                self.fallback = self.fallback or f"{self._name} handed the graph back as it was: eager computed it"

        return compiled or graph, note

    def _allow_breaks(self, reason: str) -> None:
        """A wrong answer still fails, so the parts are compiled and judged."""
        self._is_whole = False
        self.fallback = f"part of it ran eagerly, after a graph break: {reason}"
        # Frames inside the case are now compiled too, and other cases may have used up their variants.
        # Their entries, which are all equal copies, keep what was compiled ahead.
        for reference in torch._dynamo.convert_frame.input_codes.seen:
            if (code := reference()) and (code is self._entry.__code__ or code != _entry.__code__):
                reset_code(code)
        self._compiled = torch.compile(self._entry, backend=self._backend, dynamic=self._dynamic)

    def _backend(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> Compiled:
        inferred = [getattr(node, "meta", {}).get("example_value") for node in leaves(graph.graph.output_node().args)]
        start = time.perf_counter_ns()
        compiled, note = self.compile_graph(graph, inputs)
        self.compile_ns = self.compile_ns or time.perf_counter_ns() - start
        unchecked = [inferred]

        def run(*args: Any) -> Any:
            if self._only_compiling:
                raise _OnlyCompiling
            outputs = compiled(*args)
            if unchecked:
                self.check_inference(unchecked.pop(), outputs)
                note(_are_views(tensors_in(outputs), tensors_in(args)))
            return outputs

        return run


def _are_views(outputs: list[torch.Tensor], inputs: list[torch.Tensor]) -> bool:
    given = set(map(memory_of, inputs))
    return all(memory_of(output) in given or not output.numel() for output in outputs)
