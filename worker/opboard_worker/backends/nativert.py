"""`nativert`: PyTorch's C++ runtime for exported graphs."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch.export.pt2_archive._package import package_pt2

from opboard_worker.backends.base import Call, Case, Device, Engine, Program, Unavailable
from opboard_worker.backends.captured import CapturedProgram, Flat, Runner, Tensors, export

_MODEL = "case"


def _model_runner() -> Any:
    return getattr(getattr(torch._C, "_nativert", None), "PyModelRunner", None)


class NativeRT(Engine):
    promises: ClassVar[frozenset[str]] = frozenset({"mutation"})  # its `_to_copy` may return an alias

    def __init__(self, name: str, device: Device) -> None:
        super().__init__(name, device)
        if not hasattr(_model_runner(), "run"):
            raise Unavailable(f"torch {torch.__version__} holds only a stub of NativeRT: it needs a build with it")

    @classmethod
    def device_names(cls) -> list[str]:
        return ["cpu", "cuda"]

    def prepare(self, case: Case, call: Call) -> Program:
        return _Loaded()


class _Loaded(CapturedProgram):
    proof = "NativeRT ran its exported graph"

    def build(self, flat: Flat, tensors: Tensors) -> Runner:
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "case.pt2"))
            package_pt2(path, exported_programs={_MODEL: export(flat, tensors)})
            runner = _model_runner()(path, _MODEL)
        return Runner(lambda tensors: partial(runner.run, *tensors))
