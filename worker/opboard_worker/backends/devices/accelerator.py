"""Devices that compute apart from the host, through their module in torch: `torch.cuda`, `torch.xpu` and the like."""

import os
from contextlib import AbstractContextManager
from typing import Any

import torch

from opboard.errors import BadInput
from opboard_worker.backends.devices.host import Device
from opboard_worker.backends.devices.timers import EventTimer
from opboard_worker.backends.devices.witness import Witness, watching


class Accelerator(Device):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.module: Any = torch.get_device_module(self.torch.type)
        if self.torch.index:
            self.module.set_device(self.torch)
        if hasattr(self.module, "Event"):
            self.timer = EventTimer(self.synchronize, self.module.Event, getattr(self.module, "_sleep", None))

    def hardware(self) -> str:
        if hasattr(self.module, "get_device_name"):
            return str(self.module.get_device_name(self.torch.index or 0))
        # Apple's GPU is part of the processor.
        return super().hardware() if self.torch.type == "mps" else self.torch.type

    def environment(self) -> dict[str, Any]:
        return {"timer": self.timer.name}

    def synchronize(self) -> None:
        if hasattr(self.module, "synchronize"):
            self.module.synchronize()

    def is_usable(self) -> bool:
        # After an error, some devices raise again and others drop the work without a word.
        probe = torch.arange(1.0, 9.0)
        try:
            doubled = probe.to(self.torch) * 2
            self.synchronize()
            return torch.equal(doubled.cpu(), probe * 2)
        except RuntimeError:
            return False

    def witness(self) -> AbstractContextManager[Witness]:
        return watching(self.torch.type)


def allows_reduced_precision() -> bool:
    """TF32, HF32 and 16-bit accumulation. They are off by default, so that what is judged as float32 is float32."""
    setting = os.environ.get("OPBOARD_REDUCED_PRECISION") or "0"
    if setting not in ("0", "1"):
        raise BadInput(f"OPBOARD_REDUCED_PRECISION={setting}: it must be 0 or 1")
    return setting == "1"


class Cuda(Accelerator):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._reduced = allows_reduced_precision()
        matmul = torch.backends.cuda.matmul
        torch.backends.cudnn.allow_tf32 = matmul.allow_tf32 = self._reduced
        matmul.allow_fp16_reduced_precision_reduction = self._reduced
        matmul.allow_bf16_reduced_precision_reduction = self._reduced

    def environment(self) -> dict[str, Any]:
        toolkit = {"hip": torch.version.hip} if torch.version.hip else {"cuda": torch.version.cuda}
        cudnn = torch.backends.cudnn.version()
        return {**super().environment(), **toolkit, "cudnn": cudnn, "reduced_precision": self._reduced}
