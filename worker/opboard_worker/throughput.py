"""Bytes and floating-point operations a second, for calls that are large enough for those to mean something."""

from contextlib import suppress
from statistics import median

import torch

from opboard.models import Result
from opboard_worker.inputs.call import Call
from opboard_worker.trees import tensors_in

_LEAST_ELEMENTS = 2**18


def add_throughput(result: Result, call: Call) -> None:
    """Into the evidence and the message of a right answer."""
    if result["status"] not in ("pass", "fallback") or (result.get("elements") or 0) < _LEAST_ELEMENTS:
        return
    with suppress(Exception):  # not every function can be called on shapes alone
        moved, flops = _work(call)
        nanoseconds = median(result["times_ns"] or ())
        rates = {"GB/s": moved / nanoseconds, "GFLOP/s": flops / nanoseconds}
        if shown := ", ".join(f"{rate:.4g} {unit}" for unit, rate in rates.items() if rate):
            result["evidence"] = {
                "bytes": moved,
                "flops": flops,
                "gb_per_s": rates["GB/s"],
                "gflop_per_s": rates["GFLOP/s"],
            }
            result["message"] = "; ".join(filter(None, [shown, result.get("message")]))


def _work(call: Call) -> tuple[int, int]:
    """Each input is read once and each output written once. Operations are those of products and convolutions."""
    from torch.utils.flop_counter import FlopCounterMode

    shapes = call.to(torch.device("meta"))
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        outputs = tensors_in(shapes.fn(*shapes.args))
    if all(_is_view_of(output, shapes) for output in outputs):
        return 0, 0
    return sum(tensor.nbytes for tensor in (*shapes.tensors, *shapes.weights, *outputs)), counter.get_total_flops()


def _is_view_of(output: torch.Tensor, call: Call) -> bool:
    return any(output._base is tensor for tensor in call.tensors)
