"""Notices when the CPU does an accelerator's work.

Every CPU fallback has to move its operands to the host and its results back, whether it is torch's shared one, a
vendor's kernel or the case's own code. So the copies are watched, inside the dispatcher, where C++ passes too.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch._C import DispatchKey

from opboard_worker.trees import tensors_in

# Every call passes this key just above the device's own kernel, which therefore stays as it is.
_LOOKOUT = "BackendSelect"
_BELOW_LOOKOUT = torch._C._dispatch_keyset_full_after(DispatchKey.BackendSelect)


@dataclass
class Witness:
    kind: str  # the device's type
    downloaded: bool = False
    uploaded: bool = False
    went_there_and_back: bool = False
    fell_back: set[str] = field(default_factory=set)  # operators that the vendor says it runs on the CPU

    def objection(self, inputs: list[torch.Tensor], outputs: list[Any]) -> str | None:
        """Why the device cannot be credited with these outputs."""
        tensors = tensors_in(outputs)
        on_device = [tensor for tensor in tensors if tensor.device.type == self.kind]
        if self.fell_back:
            return f"{', '.join(sorted(self.fell_back))} has no {self.kind} kernel, and ran on the CPU"
        if self.went_there_and_back:
            return f"the CPU computed some of it: data went from the {self.kind} to the host and back"
        if (tensors and not on_device) or (self.downloaded and len(on_device) < len(outputs)):
            return f"its outputs were made on the CPU, not on the {self.kind}"
        if not inputs and (self.uploaded or not on_device):
            return f"the CPU computed it, from no input on the {self.kind}"
        return None

    def note_copy(self, source: Any, target: torch.Tensor) -> None:
        route = (source.device.type if isinstance(source, torch.Tensor) else None, target.device.type)
        self.downloaded |= route == (self.kind, "cpu")
        if route == ("cpu", self.kind):
            self.uploaded = True
            self.went_there_and_back |= self.downloaded

    def note_fallback(self, operator: str, *args: Any) -> None:
        if any(tensor.device.type == self.kind for tensor in tensors_in(args)):
            self.fell_back.add(operator)


@contextmanager
def watching(kind: str, known_fallbacks: Iterable[str] = ()) -> Iterator[Witness]:
    """`known_fallbacks` are operators, such as `aten::sin.out`, that always run on the CPU."""
    witness = Witness(kind)
    lookouts: dict[str, Callable[..., None]] = {
        **{operator: partial(witness.note_fallback, operator) for operator in known_fallbacks},
        "aten::copy_": lambda target, source, *_: witness.note_copy(source, target),
        "aten::_copy_from_and_resize": witness.note_copy,
    }
    with torch.library._scoped_library("aten", "IMPL") as library:
        for operator, note in lookouts.items():
            # A factory needs its own kernel there. Its fallback shows as an upload.
            if not torch._C._dispatch_has_kernel_for_dispatch_key(operator, _LOOKOUT):
                overload = torch._library.utils.lookup_op(operator)
                library.impl(overload, partial(_pass_on, overload, note), _LOOKOUT, with_keyset=True)
        yield witness


def _pass_on(overload: Any, note: Callable[..., None], keys: Any, *args: Any, **kwargs: Any) -> Any:
    note(*args)
    restored = map(_as_declared, args, overload._schema.arguments)
    return overload.redispatch(keys & _BELOW_LOOKOUT, *restored, **kwargs)


def _as_declared(value: Any, argument: Any) -> Any:
    """A number that was given for a tensor reaches Python as a number, and has to go on as a tensor."""
    if isinstance(value, int | float | complex) and isinstance(argument.type, torch.TensorType):
        return torch.from_numpy(np.array(value))
    return value
