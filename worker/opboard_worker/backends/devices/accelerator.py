"""Devices that compute apart from the host, through their module in torch: `torch.cuda`, `torch.xpu` and the like."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch

from opboard.errors import BadInput
from opboard_worker.backends.devices.host import Device
from opboard_worker.backends.devices.witness import Witness, watching

_SHORTEST_HOLD = 2**20  # cycles: about half a millisecond
_LONGEST_HOLD = 2**26


class Accelerator(Device):
    most_repeats = 50  # their launches have to fit the device's queue

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.module: Any = torch.get_device_module(self.torch.type)
        if self.torch.index:
            self.module.set_device(self.torch)
        self._has_events = hasattr(self.module, "Event")
        self._can_hold = self._has_events and hasattr(self.module, "_sleep")
        self._hold = _SHORTEST_HOLD

    def hardware(self) -> str:
        if hasattr(self.module, "get_device_name"):
            return str(self.module.get_device_name(self.torch.index or 0))
        # Apple's GPU is part of the processor.
        return super().hardware() if self.torch.type == "mps" else self.torch.type

    def environment(self) -> dict[str, Any]:
        return {"timer": "queued events" if self._can_hold else "events" if self._has_events else "host clock"}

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

    def time(self, run: Callable[[], object], repeats: int) -> float:
        """The device is held up until every call is launched, so that it never waits for the host in between."""
        if not self._has_events:
            return super().time(run, repeats)
        while True:
            start, end = (self.module.Event(enable_timing=True) for _ in range(2))
            self.synchronize()
            if self._can_hold:
                self.module._sleep(self._hold)
            start.record()
            for _ in range(repeats):
                run()
            end.record()
            was_held = not start.query()
            self.synchronize()
            if was_held or not self._can_hold:
                break
            if self._hold >= _LONGEST_HOLD:
                self._hold = _SHORTEST_HOLD  # the call itself waits for the device, and that is part of its time
                break
            self._hold *= 4
        return float(start.elapsed_time(end)) * 1e6 / repeats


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
