"""The devices that torch computes on."""

import importlib
import importlib.util

import torch

from opboard.errors import BadInput
from opboard_worker.backends.devices.accelerator import Accelerator, Cuda
from opboard_worker.backends.devices.ascend import Ascend
from opboard_worker.backends.devices.host import Device
from opboard_worker.backends.errors import Unavailable, first_line

__all__ = ["Device", "device_names", "open_device"]

_ALWAYS_LISTED = ("cpu", "cuda", "npu")
_SPECIAL: dict[str, type[Accelerator]] = {"cuda": Cuda, "npu": Ascend}


def device_names() -> list[str]:
    """The usual three, and any other that is present."""
    others = ("mps", "xpu", "mtia", torch._C._get_privateuse1_backend_name())
    present = [kind for kind in others if hasattr(torch, kind) and torch.get_device_module(kind).is_available()]
    return list(dict.fromkeys([*_ALWAYS_LISTED, *present]))


def open_device(name: str) -> Device:
    kind = name.partition(":")[0]
    if kind == "npu" and not hasattr(torch, "npu"):
        _import_torch_npu()
    try:
        device, module = torch.device(name), torch.get_device_module(kind)
    except RuntimeError:
        known = ", ".join(device_names())
        raise BadInput(f"no device is called {name!r}; there are {known}, and --import loads a vendor's") from None
    if kind == "cpu":
        return Device()
    if not module.is_available():
        raise Unavailable(f"torch {torch.__version__} finds no {kind} device")
    if (device.index or 0) >= module.device_count():
        raise Unavailable(f"torch finds only {module.device_count()} {kind} device(s), counted from 0")
    return _SPECIAL.get(kind, Accelerator)(name)


def _import_torch_npu() -> None:
    if not importlib.util.find_spec("torch_npu"):
        raise Unavailable("torch_npu is not installed")
    try:
        importlib.import_module("torch_npu")
    except Exception as error:
        raise Unavailable(f"torch_npu does not import; is CANN's set_env.sh sourced? {first_line(error)}") from None
