"""What an agent offers: one slot for each device, which works on one share at a time."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opboard.jobs import Offer
from opboard.models import dumps

# A process that is given one of these sees a single device, as number 0.
_VISIBLE_DEVICES = {"cuda": "CUDA_VISIBLE_DEVICES", "npu": "ASCEND_RT_VISIBLE_DEVICES", "xpu": "ZE_AFFINITY_MASK"}


class Found(NamedTuple):
    """A backend on one device."""

    device: str
    number: int | None  # None: there is no choice among several
    offer: Offer


@dataclass(frozen=True)
class Slot:
    device: str
    offers: list[Offer]
    environment: dict[str, str] = field(default_factory=dict)


def find_devices(backends: Sequence[str], imports: Sequence[str]) -> Iterator[Found]:
    """For a child process: it imports torch."""
    import torch

    from opboard_worker.backends.registry import import_vendors, open_backend

    import_vendors(imports)
    for backend in backends:
        engine, device = open_backend(backend), backend.partition(":")[2]
        build = hashlib.sha256(dumps([str(torch.__version__), engine.device.environment(), engine.environment()]))
        offer = Offer(backend=backend, hardware=engine.device.hardware(), build=build.hexdigest()[:16])
        module = getattr(engine.device, "module", None)
        if device in _VISIBLE_DEVICES and module and module.device_count() > 1:
            for number in range(module.device_count()):
                yield Found(device, number, {**offer, "hardware": module.get_device_name(number)})
        else:
            yield Found(device, None, offer)


def slots_of(found: Sequence[Found]) -> list[Slot]:
    offers = defaultdict(list)
    for device, number, offer in found:
        offers[device, number].append(offer)
    return [
        Slot(device, own) if number is None else Slot(f"{device}:{number}", own, _showing_only(device, number))
        for (device, number), own in offers.items()
    ]


def _showing_only(device: str, number: int) -> dict[str, str]:
    variable = _VISIBLE_DEVICES[device]
    granted = os.environ.get(variable)
    return {variable: granted.split(",")[number].strip() if granted else str(number)}
