"""The interface of a backend."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch

from opboard.errors import OpboardError
from opboard_worker.backends.devices import Device
from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call
from opboard_worker.tensors import dtype_name
from opboard_worker.trees import tensors_in


class Unavailable(OpboardError):
    """This machine or build cannot run the backend. The message says what is missing."""


class Unsupported(Exception):
    """The backend lacks this operator or dtype."""


class Program(ABC):
    """One case, ready to be called with any of its draws."""

    fallback: str | None = None  # why the answers so far were not all computed by the backend itself
    misinferred: tuple[str, str] | None = None  # the shapes and dtypes that it inferred, and those that it produced
    compile_ns: int = 0

    @abstractmethod
    def __call__(self, call: Call) -> Any:
        """The outputs, for arguments that lie on the engine's device."""

    def check_inference(self, inferred: Any, produced: Any) -> None:
        for ours, theirs in zip(tensors_in(inferred), tensors_in(produced), strict=False):
            # A size that depends on the values is left open, and agrees with any.
            sizes = zip(ours.shape, theirs.shape, strict=False)
            agree = ours.ndim == theirs.ndim and all(a == b for a, b in sizes if isinstance(a, int))
            if not agree or ours.dtype != theirs.dtype:
                self.misinferred = _signature(ours), _signature(theirs)


class Engine(ABC):
    """An engine on one device. The constructor raises `Unavailable` where it cannot run."""

    # The properties of eager's behaviour, beside values, shapes and dtypes, that it keeps.
    promises: ClassVar[frozenset[str]] = frozenset({"mutation", "alias"})

    def __init__(self, name: str, device: Device) -> None:
        self.name = name
        self.device = device

    def environment(self) -> dict[str, Any]:
        """Versions and settings to record with a run."""
        return {}

    @abstractmethod
    def prepare(self, case: Case, call: Call) -> Program:
        """`call` is the ordinary draw, on the CPU. It must be left as it is."""


def _signature(tensor: torch.Tensor) -> str:
    return f"{dtype_name(tensor.dtype)} {tuple(tensor.shape)}"
