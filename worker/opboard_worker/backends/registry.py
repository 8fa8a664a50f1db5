"""From a backend's name to its engine."""

import importlib
import importlib.util
from importlib.metadata import entry_points

import torch

from opboard.errors import BadInput
from opboard_worker.backends.base import Engine, Unavailable
from opboard_worker.backends.devices import Accelerator, Device

DEVICES = ("cpu", "cuda", "npu")


def engine_names() -> list[str]:
    return sorted(entry_points(group="opboard.engines").names)


def open_backend(name: str) -> Engine:
    engine, colon, device = name.partition(":")
    if not colon or not device:
        raise BadInput(f"backend {name!r}: write it as ENGINE:DEVICE, such as eager:cpu")
    if engine not in engine_names():
        raise BadInput(f"backend {name!r}: no engine is called {engine!r}; there are {', '.join(engine_names())}")
    if device.partition(":")[0] not in DEVICES:
        raise BadInput(f"backend {name!r}: no device is called {device!r}; there are {', '.join(DEVICES)}")
    try:
        engine_class: type[Engine] = entry_points(group="opboard.engines")[engine].load()
        return engine_class(name, _open_device(device))
    except Unavailable as reason:
        raise Unavailable(f"{name} cannot run here: {reason}") from None


def _open_device(name: str) -> Device:
    kind = name.partition(":")[0]
    if kind == "cpu":
        return Device(name)
    if kind == "npu":
        if not importlib.util.find_spec("torch_npu"):
            raise Unavailable("torch_npu is not installed")
        importlib.import_module("torch_npu")
    if not torch.get_device_module(kind).is_available():
        raise Unavailable(f"torch {torch.__version__} finds no {kind} device")
    return Accelerator(name)
