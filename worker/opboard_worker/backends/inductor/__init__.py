"""`inductor` and `inductor-dynamic`: `torch.compile` with its default compiler."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar
from unittest import mock

import torch
from torch._inductor.graph import GraphLowering

from opboard_worker.backends.base import Call, Case, Device, Engine, Program
from opboard_worker.backends.dynamo import Compiled, Dynamo, DynamoProgram, Note
from opboard_worker.backends.inductor.batch import KernelBatch
from opboard_worker.backends.inductor.proof import Generated
from opboard_worker.backends.inductor.toolchain import toolchain
from opboard_worker.cases.definition import CaseKey
from opboard_worker.inputs.draws import draw
from opboard_worker.inputs.profiles import PROFILES

# The C++ compiler inlines differently in a batch. That changes no answer, but it could change a long kernel's time.
_MOST_BATCHED_ELEMENTS = 100_000


class Inductor(Engine):
    promises: ClassVar[frozenset[str]] = Dynamo.promises
    dynamic = False

    def __init__(self, name: str, device: Device) -> None:
        super().__init__(name, device)
        self._toolchain = toolchain(device)
        self.foresees = device.torch.type == "cpu"
        self._foreseen: dict[CaseKey, tuple[Case, Program]] = {}

    def environment(self) -> dict[str, Any]:
        return self._toolchain

    def prepare(self, case: Case, call: Call) -> Program:
        foreseen, program = self._foreseen.pop(case.key, (None, None))
        return program if program and foreseen is case else _Program(case, self.dynamic)

    def foresee(self, cases: Sequence[Case]) -> None:
        """Each case is traced and lowered alone. Only the C++ compiler sees them together, as separate functions."""
        self._foreseen = {}
        with KernelBatch() as batch:
            for case in cases:
                program = _Program(case, self.dynamic)
                self._foreseen[case.key] = case, program
                for call in _layouts(case):
                    program.compile_for(call)
        start = time.perf_counter_ns()
        batch.build()
        share = (time.perf_counter_ns() - start) // max(1, len(batch))
        for _, each in self._foreseen.values():
            each.compile_ns += share if each.compile_ns else 0


class DynamicInductor(Inductor):
    dynamic = True


def _layouts(case: Case) -> Iterator[Call]:
    """The draws that need a kernel of their own. One that is missed here is compiled when it comes."""
    with suppress(Exception):
        ordinary = None if case.skip else draw(case)
        if not ordinary or sum(tensor.numel() for tensor in ordinary.call.tensors) > _MOST_BATCHED_ELEMENTS:
            return
        yield ordinary.call.copy()
        for profile in PROFILES if ordinary.can_vary else ():
            if profile.layout and (case.profiles is None or profile.name in case.profiles):
                with suppress(Exception):
                    if drawn := draw(case, profile):
                        yield drawn.call.copy()


class _Program(DynamoProgram):
    def __init__(self, case: Case, dynamic: bool) -> None:
        # Through the wrapper that `torch.compile` uses, as torch_npu sets its code generator up there.
        super().__init__("Inductor", torch._TorchCompileInductorWrapper(None, None, dynamic), dynamic)
        self._op = case.key.op
        self._has_kernel = False

    def compile_graph(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> tuple[Compiled, Note]:
        modules: list[str] = []
        with mock.patch.object(GraphLowering, "save_output_code", modules.append):
            compiled = self._compiler(graph, inputs)

        def note(only_views: bool) -> None:
            if not (modules or only_views):
                self.fallback = self.fallback or "Inductor generated no code for its graph"
            generated = Generated.in_python(modules)
            self.fallback = self.fallback or generated.objection(self._op)
            if not self._has_kernel:
                self.proof, self._has_kernel = generated.proof(), bool(generated.kernels)

        return compiled, note
