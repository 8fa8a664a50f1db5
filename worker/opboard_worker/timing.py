"""Times a call."""

import gc
import time
from collections.abc import Callable

import torch

from opboard_worker.backends.base import Program
from opboard_worker.backends.devices import Device
from opboard_worker.inputs.call import Call

SAMPLES = 5
_SAMPLE_NS = 200_000  # short calls are repeated until one sample takes this long
_MOST_REPEATS = 1000


def time_call(program: Program, call: Call, device: Device) -> list[float]:
    """Nanoseconds a call, in each of a few samples."""
    call = call.to(device.torch)
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with torch.set_grad_enabled(call.needs_gradients):
            warm = min(_sample(lambda: program(call), 1, device) for _ in range(2))
            repeats = min(_MOST_REPEATS, 1 + int(_SAMPLE_NS / max(warm, 1)))
            return [round(_sample(lambda: program(call), repeats, device)) for _ in range(SAMPLES)]
    finally:
        if was_collecting:
            gc.enable()


def _sample(run: Callable[[], object], repeats: int, device: Device) -> float:
    device.synchronize()
    start = time.perf_counter_ns()
    for _ in range(repeats):
        run()
    device.synchronize()
    return (time.perf_counter_ns() - start) / repeats
