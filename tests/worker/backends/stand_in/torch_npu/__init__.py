"""As much of torch_npu as opboard uses, over the device in npu.cpp, with the traps of the real one.

add, mul and exp have kernels. cos breaks the device. tanh falls back in a way that only its warning shows, and
sigmoid in a way that only its copies show. Everything else takes torch's CPU fallback.
"""

import os
import sys
from functools import cache
from types import SimpleNamespace

import torch

__version__ = "2.13.0+stand.in"

KERNEL_NS = 1_000  # by the device's own clock
LAUNCH_NS = 40_000


class Npu:
    conv = SimpleNamespace(allow_hf32=True)
    matmul = SimpleNamespace(allow_hf32=False)
    utils = SimpleNamespace(get_cann_version=lambda: "9.0.stand-in", is_support_inf_nan=lambda: True)

    def __init__(self):
        self.is_broken = False
        self.pending_error = None
        self.host_ns = self.busy_until_ns = 0

    is_available = staticmethod(lambda: True)
    is_initialized = staticmethod(lambda: True)
    device_count = staticmethod(lambda: 1)
    current_device = staticmethod(lambda: 0)
    get_device_name = staticmethod(lambda index: "Ascend stand-in")
    manual_seed_all = staticmethod(lambda seed: None)
    _is_in_bad_fork = staticmethod(lambda: False)

    def enqueue(self, device_ns, launch_ns=LAUNCH_NS):
        self.host_ns += launch_ns
        self.busy_until_ns = max(self.busy_until_ns, self.host_ns) + device_ns
        return self.busy_until_ns

    def _sleep(self, cycles):
        self.enqueue(cycles // 2)

    def synchronize(self):
        self.host_ns = max(self.host_ns, self.busy_until_ns)
        error, self.pending_error = self.pending_error, None
        if error:
            raise RuntimeError(error)

    class Event:
        def __init__(self, enable_timing):
            assert enable_timing

        def record(self):
            self.at_ns = npu.enqueue(0, 0)

        def query(self):
            return self.at_ns <= npu.host_ns

        def elapsed_time(self, end):
            return (end.at_ns - self.at_ns) / 1e6


class _Hooks(torch._C._acc.PrivateUse1Hooks):
    is_available = is_built = lambda self: True
    has_primary_context = lambda self, index: True  # noqa: E731


npu, _hooks = Npu(), _Hooks()
torch.ops.load_library(os.environ["STAND_IN_LIBRARY"])
torch.utils.rename_privateuse1_backend(os.environ.get("STAND_IN_NAME", "npu"))
torch._register_device_module(torch._C._get_privateuse1_backend_name(), npu)
torch._C._acc.register_python_privateuseone_hook(_hooks)
torch.autograd.set_multithreading_enabled(False)
_library = torch.library.Library("aten", "IMPL")


def _on_host(value):
    return torch.ops.stand_in.on_host(value.detach()) if isinstance(value, torch.Tensor) else value


def _kernel(name, compute):
    def kernel(*args, out, **kwargs):
        npu.enqueue(KERNEL_NS)
        if not npu.is_broken:  # after an error, work is dropped without a word
            _on_host(out).copy_(compute(*map(_on_host, args), **kwargs))
        return out

    _library.impl(name, kernel, "PrivateUse1")


def _break(x):
    npu.is_broken, npu.pending_error = True, "AICORE error 507015"
    return x


@cache
def _warn_of_tanh():
    warning = "The operator 'aten::tanh.out' is not currently supported on the NPU backend and will fall back"
    print(warning, file=sys.stderr, flush=True)


_kernel("add.out", torch.add)
_kernel("mul.out", torch.mul)
_kernel("exp.out", torch.exp)
_kernel("cos.out", _break)
_kernel("tanh.out", lambda x: _warn_of_tanh() or torch.tanh(x))
_library.impl("sigmoid", lambda x: x.cpu().sigmoid().to(x.device), "PrivateUse1")
_library.impl("hardtanh", lambda x, low, high: x.cpu().clamp(low, high + 1).to(x.device), "PrivateUse1")  # and wrong
