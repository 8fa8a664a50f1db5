"""`onnxruntime`: the graph that `torch.onnx` exports. Its devices are execution providers."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, ClassVar

import onnxruntime
import onnxscript
import torch
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from torch.export import ExportedProgram
from torch.onnx._internal.exporter import _core, _registration
from torch.utils.dlpack import from_dlpack

from opboard_worker.backends.base import Call, Case, Device, Engine, Program, Unavailable, Unsupported
from opboard_worker.backends.captured import ForeignProgram, Runner, Tensors, inferred_outputs
from opboard_worker.backends.devices.accelerator import allows_reduced_precision
from opboard_worker.backends.devices.host import ForeignDevice
from opboard_worker.backends.errors import first_line
from opboard_worker.trees import tensors_in

_OPSET = 20  # as `torch.onnx.export` chooses
_CPU = "CPUExecutionProvider"
_MEMORY_OF_PROVIDER = {
    "CUDAExecutionProvider": "cuda",
    "TensorrtExecutionProvider": "cuda",
    "CANNExecutionProvider": "cann",
}
_REMOTE = "azure"  # it calls a web service, and computes nothing


def _providers() -> dict[str, str]:
    """By device: `CUDAExecutionProvider` is `cuda`."""
    named = {name.removesuffix("ExecutionProvider").lower(): name for name in onnxruntime.get_available_providers()}
    return {device: name for device, name in named.items() if device != _REMOTE}


class OnnxRuntime(Engine):
    promises: ClassVar[frozenset[str]] = frozenset({"mutation"})

    @classmethod
    def device_names(cls) -> list[str]:
        return list(dict.fromkeys(["cpu", "cuda", *_providers()]))

    @classmethod
    def open_device(cls, name: str) -> Device:
        if name not in _providers():
            there = ", ".join(_providers())
            raise Unavailable(f"onnxruntime {onnxruntime.__version__} has no {name} execution provider, only {there}")
        on_gpu = name in ("cuda", "tensorrt") and torch.cuda.is_available()
        return ForeignDevice(name, None if name == "cpu" else torch.cuda.get_device_name() if on_gpu else name)

    def environment(self) -> dict[str, Any]:
        return {"onnxruntime": onnxruntime.__version__, "onnxscript": onnxscript.__version__}

    def prepare(self, case: Case, call: Call) -> Program:
        return _Session(_providers()[self.name.partition(":")[2]])


@cache
def _translations() -> Any:
    """`torch.onnx.export` builds them anew for each model, which is most of its time."""
    return _registration.ONNXRegistry.from_torchlib(opset_version=_OPSET)


class _Session(ForeignProgram):
    def __init__(self, provider: str) -> None:
        super().__init__()
        self._provider = provider

    def translate(self, exported: ExportedProgram, tensors: Tensors) -> Runner:
        if any(tensor.is_complex() for tensor in (*tensors, *tensors_in(inferred_outputs(exported)))):
            raise Unsupported("ONNX Runtime has no complex kernels")
        try:
            # Unoptimised, as the exporter's optimiser would compute what it can itself.
            model = _core.export(
                exported, registry=_translations(), verbose=False, optimize=False, opset_version=_OPSET
            ).model_proto
        except torch.onnx.OnnxExporterError as error:
            raise Unsupported(f"torch.onnx cannot export it: {first_line(_root_cause(error))}") from None
        session = self._open(model.SerializeToString())
        kinds = sorted({node.op_type for node in model.graph.node} - {"Constant"})
        self.proof = f"{self._provider} ran {', '.join(kinds) or 'Constant'}"

        def bind(tensors: Tensors, outputs_on: str = "cpu") -> Callable[[], Any]:
            """Binding copies the inputs to the provider's device."""
            binding = session.io_binding()
            values = [onnxruntime.OrtValue.from_dlpack(tensor.detach().contiguous()) for tensor in tensors]
            for given, value in zip(model.graph.input, values, strict=True):
                binding.bind_ortvalue_input(given.name, value)
            for output in model.graph.output:
                binding.bind_output(output.name, outputs_on)
            binding.synchronize_inputs()
            return lambda: (session.run_with_iobinding(binding), binding, values)

        def fetch(answer: Any) -> list[Any]:
            return [_to_torch(output) for output in answer[1].get_outputs()]

        return Runner(bind, fetch, partial(bind, outputs_on=_MEMORY_OF_PROVIDER.get(self._provider, "cpu")))

    def _open(self, model: bytes) -> Any:
        try:
            session = _session(model, self._provider, may_use_cpu=self._provider == _CPU)
        except errors.Fail as error:
            if "fallback to CPU EP has been explicitly disabled" not in str(error):
                raise
            self.fallback = f"{self._provider} left some of the graph to {_CPU}"
            session = _session(model, self._provider, may_use_cpu=True)
        if self._provider not in session.get_providers():
            self.fallback = f"{self._provider} did not load, and {_CPU} computed it"
        return session


def _session(model: bytes, provider: str, may_use_cpu: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    if not may_use_cpu:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {"use_tf32": str(int(allows_reduced_precision()))} if provider == "CUDAExecutionProvider" else {}
    try:
        # `enable_fallback` would try again on the CPU after any error.
        return onnxruntime.InferenceSession(model, options, [provider], [settings], enable_fallback=False)
    except (errors.NotImplemented, errors.InvalidGraph) as error:
        if isinstance(error, errors.InvalidGraph) and "Type Error" not in str(error):
            raise
        raise Unsupported(first_line(error)) from None


def _to_torch(output: Any) -> Any:
    if output.is_tensor() and output.data_type() != "tensor(bool)":
        return from_dlpack(output)
    return torch.from_numpy(output.numpy())


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__cause__) if error.__cause__ else error
