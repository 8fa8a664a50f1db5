"""Times a call."""

import gc
from collections.abc import Callable

import torch

from opboard_worker.backends.base import Call, Device, Program

_SAMPLE_NS = 100_000  # short calls are repeated until one sample takes this long
_LEAST_SAMPLES, _MOST_SAMPLES = 5, 20
_LONG_CALL_NS = 100_000  # from here on a call is worth more samples: it is the kernel's time, not the dispatcher's
_PATIENCE_NS = 200_000_000  # for warming up, and again for samples beyond the least
_MOST_WARM_UPS = 8
_SETTLED = 0.8  # warming up ends when a call is no longer this much faster than the best so far


def time_call(program: Program, call: Call, device: Device) -> list[float]:
    """Nanoseconds a call, in each of a few samples."""
    call = call.to(device.torch)
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with torch.set_grad_enabled(call.needs_gradients):
            stopwatch = program.stopwatch(call, device)
            warm = max(_warmed_up(stopwatch), 1.0)
            repeats = min(device.timer.most_repeats, 1 + int(_SAMPLE_NS / warm))
            affordable = min(_MOST_SAMPLES, int(_PATIENCE_NS / warm)) if warm >= _LONG_CALL_NS else 0
            return [round(stopwatch(repeats)) for _ in range(max(_LEAST_SAMPLES, affordable))]
    finally:
        if was_collecting:
            gc.enable()


def _warmed_up(stopwatch: Callable[[int], float]) -> float:
    times = [stopwatch(1), stopwatch(1)]
    while times[-1] < _SETTLED * min(times[:-1]) and len(times) < _MOST_WARM_UPS and sum(times[1:]) < _PATIENCE_NS:
        times.append(stopwatch(1))
    return min(times)
