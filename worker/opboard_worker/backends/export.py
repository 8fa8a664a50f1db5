"""`export`: the graph that `torch.export` captured, run on ATen's kernels. It tests the capture."""

from functools import partial
from typing import Any

from opboard_worker.backends.base import Call, Case, Engine, Program
from opboard_worker.backends.captured import CapturedProgram, Flat, Runner, Tensors, export, inferred_outputs


class Export(Engine):
    def prepare(self, case: Case, call: Call) -> Program:
        return _Exported()


class _Exported(CapturedProgram):
    has_gradients = True

    def build(self, flat: Flat, tensors: Tensors) -> Runner:
        exported = export(flat, tensors)
        module, inferred = exported.module(), inferred_outputs(exported)
        count = sum(node.op == "call_function" for node in exported.graph.nodes)
        self.proof = f"its exported graph of {count} operator(s) ran"

        def fetch(outputs: Any) -> Any:
            self.check_inference(inferred, outputs)
            return outputs

        return Runner(lambda tensors: partial(module, *tensors), fetch)
