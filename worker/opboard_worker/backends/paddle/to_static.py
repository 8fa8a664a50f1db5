"""`paddle-to-static` and `cinn`: a dynamic function, converted to a graph by `paddle.jit.to_static`."""

from typing import Any

import paddle
from paddle.jit.dy2static.utils import cinn_is_available
from torch.export import ExportedProgram

from opboard_worker.backends.base import Call, Case, Device, Program, Unavailable
from opboard_worker.backends.captured import Runner, Tensors
from opboard_worker.backends.paddle.engine import PaddleEngine, PaddleProgram
from opboard_worker.backends.paddle.translation import Translation

_CINN_KERNEL = "cinn_runtime.jit_kernel"

# Paddle caches what it built under a program's address, so a freed program's would answer for the next one there.
_never_freed: list[Any] = []


class ToStatic(PaddleEngine):
    def prepare(self, case: Case, call: Call) -> Program:
        return Converted(self.place, with_cinn=False)


class Cinn(PaddleEngine):
    def __init__(self, name: str, device: Device) -> None:
        super().__init__(name, device)
        # Where it is not, `backend="CINN"` is accepted and compiles nothing.
        if self.place == "cpu" or not cinn_is_available():
            raise Unavailable("it needs a Paddle that was built with CINN and CUDA, and a CUDA device")

    def prepare(self, case: Case, call: Call) -> Program:
        return Converted(self.place, with_cinn=True)


class Converted(PaddleProgram):
    has_gradients = True

    def __init__(self, place: str, with_cinn: bool) -> None:
        super().__init__(place)
        self._with_cinn = with_cinn

    def translate(self, exported: ExportedProgram, tensors: Tensors) -> Runner:
        translation = Translation(exported)
        self.require_kernels(translation, tensors)

        @paddle.jit.marker.unified  # it has no control flow to rewrite
        def translated(inputs: list[Any]) -> list[Any]:
            if paddle.in_dynamic_mode():
                self.fallback = "to_static ran it in dynamic mode"
            return translation(*inputs)

        def function(inputs: list[Any]) -> Any:
            return translated(inputs)

        converted = paddle.jit.to_static(function, full_graph=True, backend="CINN" if self._with_cinn else None)
        _never_freed.append(converted)

        def run(*inputs: Any) -> Any:
            outputs = converted(list(inputs))
            if not (self.proof or self.fallback):
                self._inspect(converted.get_concrete_program(list(inputs))[1].program.forward_program)
            return outputs

        return self.dynamic_runner(run, translation)

    def _inspect(self, program: Any) -> None:
        names = {op.name() for op in program.global_block().ops}
        ran = ", ".join(sorted(name for name in names if not name.startswith("builtin.") and name != "pd_op.data"))
        if self._with_cinn and _CINN_KERNEL not in names:
            self.fallback = f"CINN generated no kernel: Paddle's own computed {ran}"
        self.proof = f"its converted graph ran {ran}"
