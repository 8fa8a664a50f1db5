"""`paddle-static`: a program that is built first, and run by Paddle's executor."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import paddle
import torch
from torch.export import ExportedProgram
from torch.utils.dlpack import from_dlpack

from opboard_worker.backends.base import Call, Case, Program
from opboard_worker.backends.captured import Runner, Tensors
from opboard_worker.backends.paddle.engine import PaddleEngine, PaddleProgram
from opboard_worker.backends.paddle.translation import Translation, paddle_dtype


class Static(PaddleEngine):
    def prepare(self, case: Case, call: Call) -> Program:
        return _Executed(self.place)


@contextmanager
def static_mode() -> Iterator[None]:
    paddle.enable_static()
    try:
        yield
    finally:
        paddle.disable_static()


def static_program(translation: Translation, tensors: Tensors) -> tuple[Any, list[Any], list[Any]]:
    """The program, its inputs (the weights first) and its outputs. Call it in static mode."""
    program = paddle.static.Program()
    with paddle.static.program_guard(program, paddle.static.Program()):
        inputs = [
            paddle.static.data(f"input{position}", list(tensor.shape), paddle_dtype(tensor.dtype))
            for position, tensor in enumerate([*translation.weights, *tensors])
        ]
        return program, inputs, translation(*inputs)


class _Executed(PaddleProgram):
    def translate(self, exported: ExportedProgram, tensors: Tensors) -> Runner:
        translation = Translation(exported)
        self.require_kernels(translation, tensors)
        with static_mode():
            program, inputs, outputs = static_program(translation, tensors)
            executor, scope = paddle.static.Executor(self.place), paddle.static.Scope()
        names = [given.name for given in inputs]
        inferred = [([None if size < 0 else size for size in out.shape], _torch_dtype(out.dtype)) for out in outputs]
        ran = sorted({op.name() for op in program.global_block().ops} - {"pd_op.data"})
        self.proof = f"Paddle's executor ran {', '.join(ran)}"

        def run(fed: list[Any]) -> Any:
            feed = {name: tensor.get_tensor() for name, tensor in zip(names, fed, strict=True)}
            with static_mode():
                return executor.run(program, feed, outputs, scope=scope, return_numpy=False)

        def bind(tensors: Tensors) -> Any:
            return partial(run, [self.to_paddle(tensor) for tensor in (*translation.weights, *tensors)])

        def fetch(answers: Any) -> list[torch.Tensor]:
            produced = [from_dlpack(paddle.Tensor(answer).cpu()).clone() for answer in answers]
            for (shape, dtype), tensor in zip(inferred, produced, strict=True):
                self.check_signature(shape, dtype, tensor)
            return produced

        return Runner(bind, fetch)


def _torch_dtype(dtype: Any) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtype.name.lower())
    return found
