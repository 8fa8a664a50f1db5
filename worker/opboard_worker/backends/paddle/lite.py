"""`paddle-lite`: a saved inference model, run by Paddle-Lite in an interpreter of its own."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import torch
from torch.export import ExportedProgram

from opboard_worker.backends.base import Call, Case, Device, Program, Unavailable, Unsupported
from opboard_worker.backends.captured import Runner, Tensors, inferred_outputs
from opboard_worker.backends.devices.host import ForeignDevice
from opboard_worker.backends.errors import first_line
from opboard_worker.backends.paddle.engine import PaddleEngine, PaddleProgram
from opboard_worker.backends.paddle.legacy import LEGACY_TABLE
from opboard_worker.backends.paddle.static import static_mode, static_program
from opboard_worker.backends.paddle.translation import Translation
from opboard_worker.tensors import dtype_name
from opboard_worker.trees import tensors_in

_CARRIED = (torch.float32, torch.int32, torch.int64, torch.bool)  # by the Python binding on x86
_LACKS_IT = re.compile(r"is not supported|no kernels? found|no Op found|Can't find a valid kernel", re.IGNORECASE)


class _Interpreter:
    """Runs lite_server.py. Paddle-Lite aborts where others raise, so it is started again when needed."""

    def __init__(self, python: str) -> None:
        self._python = python
        self._process: subprocess.Popen[bytes] | None = None
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (it lives as long as this object)

    def ask(self, *request: Any) -> Any:
        self._log.truncate(0)
        if not self._process:
            command = [self._python, "-I", str(Path(__file__).with_name("lite_server.py"))]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            ended, self._process = self._process, None
            ended.communicate()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        if lacking := next(filter(_LACKS_IT.search, lines), None):
            raise Unsupported(f"Paddle-Lite: {lacking.rpartition('] ')[2]}")
        raise RuntimeError(f"Paddle-Lite ended with status {ended.returncode}: {' '.join(lines[-2:])}")


class Lite(PaddleEngine):
    def __init__(self, name: str, device: Device) -> None:
        super().__init__(name, device)
        python = os.environ.get("OPBOARD_PADDLE_LITE_PYTHON") or str(Path(sys.prefix, "paddle-lite", "bin", "python"))
        self._interpreter = _Interpreter(python)
        try:
            self._version = self._interpreter.ask("version")
        except (OSError, RuntimeError) as error:
            wanted = "a Python 3.10 with paddlelite, named by OPBOARD_PADDLE_LITE_PYTHON"
            raise Unavailable(f"it needs {wanted}: {first_line(error)}") from None

    @classmethod
    def device_names(cls) -> list[str]:
        return ["cpu", "npu"]

    @classmethod
    def open_device(cls, name: str) -> Device:
        if name != "cpu":
            raise Unavailable("only its CPU target is run: another returns numbers even where its hardware is absent")
        return ForeignDevice(name)

    def environment(self) -> dict[str, Any]:
        return {**super().environment(), "paddle_lite": self._version}

    def prepare(self, case: Case, call: Call) -> Program:
        return _Predicted(self._interpreter)


class _Predicted(PaddleProgram):
    def __init__(self, interpreter: _Interpreter) -> None:
        super().__init__("cpu")
        self._interpreter = interpreter

    def translate(self, exported: ExportedProgram, tensors: Tensors) -> Runner:
        translation = Translation(exported, LEGACY_TABLE)
        for tensor in (*translation.weights, *tensors, *tensors_in(inferred_outputs(exported))):
            if tensor.dtype not in _CARRIED:
                raise Unsupported(f"Paddle-Lite's Python API carries no {dtype_name(tensor.dtype)} tensors")
        model, used, ran = _serialized(translation, tensors)
        self.proof = f"Paddle-Lite ran {', '.join(ran)}"

        def bind(tensors: Tensors) -> Callable[..., Any]:
            inputs = [*translation.weights, *tensors]
            arrays = [inputs[position].detach().clone().numpy() for position in used]
            packed = [(array.dtype.str, array.shape, array.tobytes()) for array in arrays]
            return partial(self._interpreter.ask, "run", model, torch.get_num_threads(), packed)

        def fetch(outputs: Any) -> list[torch.Tensor]:
            return [torch.tensor(np.frombuffer(data, dtype).reshape(shape)) for dtype, shape, data in outputs]

        return Runner(bind, fetch)

    def stopwatch(self, call: Call, device: Device) -> Callable[[int], float]:
        """Its own interpreter holds the clock."""
        self(call)
        return super().stopwatch(call, device) if self.fallback else partial(self._interpreter.ask, "time")


def _serialized(translation: Translation, tensors: Tensors) -> tuple[bytes, list[int], list[str]]:
    """The model in the older format that Paddle-Lite reads, the positions of the inputs it uses, and its operators."""
    try:
        with static_mode(), paddle.pir_utils.OldIrGuard():
            program, inputs, outputs = static_program(translation, tensors)
            operators = list(program.global_block().ops)
            ran = sorted({op.type for op in operators})
            read = {name for op in operators for name in op.input_arg_names} | {out.name for out in outputs}
            used = [position for position, given in enumerate(inputs) if given.name in read]
            return paddle.static.serialize_program([inputs[i] for i in used], outputs, program=program), used, ran
    except Unsupported:
        raise
    except Exception as error:
        raise Unsupported(f"Paddle cannot write it in the format that Paddle-Lite reads: {first_line(error)}") from None
