"""`eager`: torch's kernels, called one by one."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from opboard_worker.backends.base import Engine, Program
from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call
from opboard_worker.trees import map_leaves
from opboard_worker.verdict.trace import Trace, tracing


class Eager(Engine):
    def prepare(self, case: Case, call: Call) -> Program:
        # The shape rules of torch's own operators are put to the test by the compilers that rely on them.
        has_own_rules = not case.only_torch and self._calls_custom_operator(call)
        program = _Direct(_inferred(call.to(self.device.torch)) if has_own_rules else None)
        if self.device.torch.type != "cpu":
            program.proof = f"its data stayed on the {self.device.torch.type}"
        return program

    def _calls_custom_operator(self, call: Call) -> bool:
        call, trace = call.to(self.device.torch), Trace()
        # Under a witness, as a device may give its only warning of a fallback now.
        with suppress(Exception), self.device.witness(), torch.no_grad(), tracing(trace, watch_extensions=False):
            call.fn(*call.args)
        return "::" in (trace.foreign_code or "")


class _Direct(Program):
    def __init__(self, inferred: Any) -> None:
        self._inferred = inferred

    def __call__(self, call: Call) -> Any:
        outputs = call.fn(*call.args)
        if self._inferred is not None:
            self.check_inference(self._inferred, outputs)
            self._inferred = None
        return outputs

    def bound(self, call: Call) -> Callable[[], object]:
        return partial(call.fn, *call.args)


def _inferred(call: Call) -> Any:
    """What the operators' declared shape and dtype rules say, or None where they say nothing."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    mode = FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False)
    with suppress(Exception), torch.no_grad():
        args = map_leaves(lambda leaf: mode.from_tensor(leaf) if isinstance(leaf, torch.Tensor) else leaf, call.args)
        with mode:
            return call.fn(*args)
    return None
