"""`aoti`: AOTInductor, which compiles an exported graph into a library."""

import tempfile
import zipfile
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch._inductor

from opboard_worker.backends.base import Call, Case, Device, Engine, Program
from opboard_worker.backends.captured import CapturedProgram, Flat, Runner, Tensors, export, inferred_outputs
from opboard_worker.backends.inductor.proof import Generated
from opboard_worker.backends.inductor.toolchain import cpp_compiler, toolchain


class Aoti(Engine):
    promises: ClassVar[frozenset[str]] = frozenset({"mutation"})  # it may return a copy for a view

    def __init__(self, name: str, device: Device) -> None:
        super().__init__(name, device)
        self._toolchain = {**toolchain(device), "compiler": cpp_compiler()}

    def environment(self) -> dict[str, Any]:
        return self._toolchain

    def prepare(self, case: Case, call: Call) -> Program:
        return _Packaged(case.key.op)


class _Packaged(CapturedProgram):
    def __init__(self, op: str) -> None:
        super().__init__()
        self._op = op

    def build(self, flat: Flat, tensors: Tensors) -> Runner:
        exported = export(flat, tensors)
        inferred = inferred_outputs(exported)
        if not inferred:
            self.proof = "torch.export settled the answer, and it needs no kernel"
            return Runner(lambda tensors: list)
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "case.pt2"))
            torch._inductor.aoti_compile_and_package(exported, package_path=path)
            with zipfile.ZipFile(path) as package:
                sources = [
                    package.read(name).decode() for name in package.namelist() if name.endswith((".cpp", ".json"))
                ]
            loaded = torch._inductor.aoti_load_package(path)
        generated = Generated.in_cpp(sources)
        self.fallback = self.fallback or generated.objection(self._op)
        self.proof = self.proof or generated.proof()

        def fetch(outputs: Any) -> Any:
            self.check_inference(inferred, outputs)
            return outputs

        return Runner(lambda tensors: partial(loaded, *tensors), fetch)
