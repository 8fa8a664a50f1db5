"""What Paddle's engines share: devices, the way of tensors in and out, and the meaning of errors."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import paddle
import torch
from torch.utils.dlpack import from_dlpack

from opboard_worker.backends.base import Call, Device, Engine, Unavailable, Unsupported
from opboard_worker.backends.captured import ForeignProgram, Runner, Tensors
from opboard_worker.backends.devices.accelerator import allows_reduced_precision
from opboard_worker.backends.devices.host import ForeignDevice
from opboard_worker.backends.devices.timers import EventTimer
from opboard_worker.backends.paddle.translation import Translation

_LACKS_IT = re.compile(
    r"kernel with key .* is not registered|There are no kernels|Could not find.* kernel|\(Unimplemented\)"
    r"|Check data type error|The (data )?type of .* must be|not support\w* .*(dtype|data type)",
    re.IGNORECASE,
)


class PaddleEngine(Engine):
    promises: ClassVar[frozenset[str]] = frozenset({"mutation"})  # which operators give views is Paddle's own affair

    @classmethod
    def device_names(cls) -> list[str]:
        return list(dict.fromkeys(["cpu", "cuda", *(paddle.device.get_all_custom_device_type() or ())]))

    @classmethod
    def open_device(cls, name: str) -> Device:
        if name == "cpu":
            return ForeignDevice(name)
        place = name.replace("cuda", "gpu")
        try:
            paddle.set_device(place)
        except (ValueError, RuntimeError):
            raise Unavailable(f"Paddle {paddle.__version__} finds no {name} device") from None
        hardware = paddle.device.cuda.get_device_name() if name.startswith("cuda") else name
        device = ForeignDevice(place, hardware, partial(paddle.device.synchronize, place))
        device.timer = EventTimer(device.synchronize, paddle.device.Event)
        return device

    def __init__(self, name: str, device: Device) -> None:
        super().__init__(name, device)
        assert isinstance(device, ForeignDevice)
        self.place = device.name
        paddle.base.core.set_num_threads(torch.get_num_threads())
        # Without this, a kernel that the device lacks runs on the CPU in silence.
        paddle.set_flags({"FLAGS_enable_api_kernel_fallback": False})
        if self.place.startswith("gpu"):
            paddle.base.core.set_cudnn_switch(allows_reduced_precision())
            paddle.base.core.set_cublas_switch(allows_reduced_precision())

    def environment(self) -> dict[str, Any]:
        return {"paddle": paddle.__version__}


class PaddleProgram(ForeignProgram):
    # With torch, strides included. Paddle's executor frees in threads of its own, which deadlocks on torch's memory.
    shares_memory = False

    def __init__(self, place: str) -> None:
        super().__init__()
        self.place = place

    def __call__(self, call: Call) -> Any:
        paddle.set_device(self.place)
        with _missing_kernels_unsupported():
            return super().__call__(call)

    def to_paddle(self, tensor: torch.Tensor) -> Any:
        plain = tensor.detach().resolve_conj().resolve_neg()
        converted = paddle.from_dlpack(plain) if self.shares_memory else paddle.from_dlpack(plain.contiguous()).clone()
        converted = converted if self.place == "cpu" else converted.to(self.place)
        converted.stop_gradient = not tensor.requires_grad
        return converted

    def to_torch(self, tensor: Any) -> torch.Tensor:
        if self.place != "cpu" and tensor.place.is_cpu_place():
            self.fallback = f"Paddle made its output on the CPU, not on {self.place}"
        return from_dlpack(tensor.detach().cpu()).clone()

    def require_kernels(self, translation: Translation, tensors: Tensors) -> None:
        """A graph moves an operator that the device lacks to the CPU in silence, where dynamic mode raises."""
        if self.place != "cpu":
            translation(*map(self.to_paddle, (*translation.weights, *tensors)))

    def dynamic_runner(self, function: Callable[..., Sequence[Any]], translation: Translation) -> Runner:
        """For a function that is called on Paddle's tensors. Paddle's gradients flow into torch's autograd."""
        weights = [self.to_paddle(weight) for weight in translation.weights]

        def bind(tensors: Tensors) -> Callable[[], Any]:
            inputs = [self.to_paddle(tensor) for tensor in tensors]
            return lambda: (tensors, inputs, function(*weights, *inputs))

        def fetch(answer: Any) -> Sequence[Any]:
            tensors, inputs, outputs = answer
            return _Bridge.apply(self, (lambda: (inputs, outputs)), *tensors)  # type: ignore[no-any-return,no-untyped-call]

        return Runner(bind, fetch)


class _Bridge(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, program: PaddleProgram, sides: Callable[[], Any], *_: torch.Tensor) -> Any:
        context.program, (context.inputs, context.outputs) = program, sides()
        return tuple(map(program.to_torch, context.outputs))

    @staticmethod
    def backward(context: Any, *incoming: torch.Tensor) -> Any:
        program: PaddleProgram = context.program
        pairs = [
            (output, program.to_paddle(gradient))
            for output, gradient in zip(context.outputs, incoming, strict=True)
            if not output.stop_gradient and (gradient.is_floating_point() or gradient.is_complex())
        ]
        if not pairs:
            raise Unsupported("Paddle has no gradient for it")
        wanted = [tensor for tensor in context.inputs if not tensor.stop_gradient]
        outputs, gradients = map(list, zip(*pairs, strict=True))
        with _missing_kernels_unsupported():
            found = dict(zip(map(id, wanted), paddle.grad(outputs, wanted, gradients, allow_unused=True), strict=True))
        each = (found.get(id(tensor)) for tensor in context.inputs)
        return None, None, *(None if gradient is None else program.to_torch(gradient) for gradient in each)


@contextmanager
def _missing_kernels_unsupported() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        for line in str(error).splitlines():
            if _LACKS_IT.search(line):
                raise Unsupported(line.strip()) from None
        raise
