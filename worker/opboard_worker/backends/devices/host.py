"""The CPU, and what other devices share with it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from opboard.provenance import processor_model
from opboard_worker.backends.devices.timers import HostTimer
from opboard_worker.backends.devices.witness import Witness


class Device:
    def __init__(self, name: str = "cpu") -> None:
        self.torch = torch.device(name)
        self.timer = HostTimer(self.synchronize)

    def hardware(self) -> str:
        return processor_model()

    def environment(self) -> dict[str, Any]:
        return {"cpu_capability": torch.backends.cpu.get_cpu_capability(), "timer": self.timer.name}

    def synchronize(self) -> None:
        """Wait for what was launched, and raise what it raised."""

    def is_usable(self) -> bool:
        return True

    def witness(self) -> AbstractContextManager[Witness | None]:
        """Watches a call for work that leaves the device."""
        return nullcontext()


class ForeignDevice(Device):
    """A device that another framework drives. Torch's tensors stay on the CPU, and the engine carries them over."""

    def __init__(self, name: str, hardware: str | None = None, wait: Callable[[], object] = lambda: None) -> None:
        super().__init__()
        self.name = name
        self._hardware, self._wait = hardware, wait

    def hardware(self) -> str:
        return self._hardware or super().hardware()

    def synchronize(self) -> None:
        self._wait()
