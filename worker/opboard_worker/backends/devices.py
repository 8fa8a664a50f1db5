"""The devices that torch computes on."""

import platform
from typing import Any

import torch


class Device:
    """The CPU, and what other devices share with it."""

    def __init__(self, name: str) -> None:
        self.torch = torch.device(name)

    def hardware(self) -> str:
        return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())

    def environment(self) -> dict[str, Any]:
        return {"cpu_capability": torch.backends.cpu.get_cpu_capability()}

    def synchronize(self) -> None:
        """Wait for what was launched, and raise what it raised."""

    def is_usable(self) -> bool:
        return True

    def fallback(self) -> str | None:
        """Why some of the work since the last call ran on another device, if it did."""
        return None


class Accelerator(Device):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.module = torch.get_device_module(self.torch.type)
        # Judged as float32 means computed as float32.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

    def hardware(self) -> str:
        return str(self.module.get_device_name(self.torch))

    def environment(self) -> dict[str, Any]:
        return {"cuda": torch.version.cuda} if self.torch.type == "cuda" else {}

    def synchronize(self) -> None:
        self.module.synchronize(self.torch)

    def is_usable(self) -> bool:
        try:
            return bool((torch.ones(2, device=self.torch).cpu() == 1).all())
        except RuntimeError:
            return False
