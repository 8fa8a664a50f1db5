"""`paddle-dygraph`: Paddle's kernels, called one by one."""

from torch.export import ExportedProgram

from opboard_worker.backends.base import Call, Case, Program
from opboard_worker.backends.captured import Runner, Tensors
from opboard_worker.backends.paddle.engine import PaddleEngine, PaddleProgram
from opboard_worker.backends.paddle.translation import Translation


class Dygraph(PaddleEngine):
    def prepare(self, case: Case, call: Call) -> Program:
        return _Direct(self.place)


class _Direct(PaddleProgram):
    has_gradients = shares_memory = True
    has_fixed_shapes = False

    def translate(self, exported: ExportedProgram, tensors: Tensors) -> Runner:
        translation = Translation(exported)
        self.proof = f"Paddle computed {', '.join(translation.operators)} in dynamic mode"
        return self.dynamic_runner(translation, translation)
