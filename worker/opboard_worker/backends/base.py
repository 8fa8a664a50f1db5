"""The interface of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch

from opboard_worker.backends.devices import Device, device_names, open_device
from opboard_worker.backends.errors import Unavailable, Unsupported
from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call
from opboard_worker.tensors import dtype_name
from opboard_worker.trees import tensors_in

__all__ = ["Call", "Case", "Device", "Engine", "Program", "Unavailable", "Unsupported"]


class Program(ABC):
    """One case, ready to be called with any of its draws."""

    fallback: str | None = None  # why the answers so far were not all computed by the backend itself
    proof: str = ""  # what shows that they were; it becomes the message of a pass
    misinferred: tuple[str, str] | None = None  # the shapes and dtypes that it inferred, and those that it produced
    compile_ns: int = 0

    @abstractmethod
    def __call__(self, call: Call) -> Any:
        """The outputs, for arguments that lie on the engine's device."""

    def bound(self, call: Call) -> Callable[[], object]:
        """What is timed: the call, with no checking or converting around it."""
        return partial(self, call)

    def stopwatch(self, call: Call, device: Device) -> Callable[[int], float]:
        """Makes the call so many times, and returns the nanoseconds that one took."""
        return partial(device.timer, self.bound(call))

    def check_inference(self, inferred: Any, produced: Any) -> None:
        for ours, theirs in zip(tensors_in(inferred), tensors_in(produced), strict=False):
            self.check_signature(ours.shape, ours.dtype, theirs)

    def check_signature(self, shape: Sequence[Any], dtype: torch.dtype, produced: torch.Tensor) -> None:
        """A size that is no `int` was left open, and agrees with any."""
        sizes = zip(shape, produced.shape, strict=False)
        agree = len(shape) == produced.ndim and all(a == b for a, b in sizes if isinstance(a, int))
        if not agree or dtype != produced.dtype:
            self.misinferred = _signature(shape, dtype), _signature(produced.shape, produced.dtype)


class Engine(ABC):
    """An engine on one device. The constructor raises `Unavailable` where it cannot run."""

    # The properties of eager's behaviour, beside values, shapes and dtypes, that it keeps.
    promises: ClassVar[frozenset[str]] = frozenset({"mutation", "alias"})
    foresees = False  # whether `foresee` is worth calling

    def __init__(self, name: str, device: Device) -> None:
        self.name = name
        self.device = device

    @classmethod
    def device_names(cls) -> list[str]:
        """The devices that `opboard backends` tries it on."""
        return device_names()

    @classmethod
    def open_device(cls, name: str) -> Device:
        return open_device(name)

    def environment(self) -> dict[str, Any]:
        """Versions and settings to record with a run."""
        return {}

    def foresee(self, cases: Sequence[Case]) -> None:  # noqa: B027 (optional)
        """These are judged next: a chance to share work between them, which must change no answer."""

    @abstractmethod
    def prepare(self, case: Case, call: Call) -> Program:
        """`call` is the ordinary draw, on the CPU. It must be left as it is."""


def _signature(shape: Sequence[Any], dtype: torch.dtype) -> str:
    return f"{dtype_name(dtype)} {tuple(shape)}"
