"""Python source for tensors, and for the torch calls that a function makes."""

import base64
import textwrap
import zlib
from contextlib import suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, resolve_name

from opboard.errors import OpboardError
from opboard_worker.tensors import flat_storage, format_of, is_plain, to_array
from opboard_worker.trees import named_leaves, tensors_in
from opboard_worker.verdict.trace import step_name

_MOST_SPELLED_OUT = 300


class Inexpressible(OpboardError):
    def __init__(self, what: str) -> None:
        super().__init__(f"no standalone script can hold this case: it uses {what}")


class Source(TorchFunctionMode):
    """While it is active, each torch call becomes one of `lines`. Tensors from elsewhere become `constants`."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.constants: list[str] = []
        self.lines: list[str] = []
        self._device = device
        self._names: dict[int, tuple[str, Any]] = {}  # holds each object, so that its id is not used again
        self._storages: dict[tuple[int, torch.dtype], str] = {}
        self._steps = 0

    def call_it(self, value: Any, name: str) -> None:
        self._names[id(value)] = name, value

    def define(self, tensor: torch.Tensor, name: str) -> str:
        if id(tensor) not in self._names:
            suffix = ".requires_grad_()" if tensor.requires_grad else ""
            self.constants.append(f"{name} = {self._tensor(tensor.detach(), name)}{suffix}")
            self.call_it(tensor, name)
        return self._names[id(tensor)][0]

    def expression(self, value: Any) -> str:
        if id(value) in self._names:
            return self._names[id(value)][0]
        if isinstance(value, torch.Tensor):
            return self.define(value, f"constant{len(self.constants)}")
        if isinstance(value, list | tuple):
            items = ", ".join(map(self.expression, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if isinstance(value, slice):
            return f"slice{self.expression((value.start, value.stop, value.step))}"
        if isinstance(value, torch.device):
            return repr(self._device)
        if isinstance(value, complex):
            return f"complex({value.real!r}, {value.imag!r})"
        if isinstance(value, float):
            return repr(float(value))
        if isinstance(value, int | str | torch.dtype | torch.layout | torch.memory_format | None) or value is ...:
            return repr(value)
        if _is_default_module(value):
            return f"torch.nn.{type(value).__name__}()"
        raise Inexpressible(f"an argument of type {type(value).__name__}")

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Before the call, which may write to a tensor that is seen here for the first time.
        for tensor in tensors_in((args, kwargs)):
            self.expression(tensor)
        try:
            result = func(*args, **kwargs)
        except Exception:
            self.lines.append(self._call(func, args, kwargs))
            raise
        if tensors_in(result) or step_name(func) in ("setitem", "item"):
            name = f"t{self._steps}"
            self._steps += 1
            self.lines.append(f"{name} = {self._call(func, args, kwargs)}")
            for leaf_name, leaf in named_leaves(result, name):
                if isinstance(leaf, torch.Tensor | float):
                    self.call_it(leaf, leaf_name)
        return result

    def _call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> str:
        written = [*map(self.expression, args), *(f"{key}={self.expression(value)}" for key, value in kwargs.items())]
        name = _public_name(func)
        if name.endswith(".__get__"):
            return f"{written[0]}.{name.split('.')[-2]}"
        if name.startswith("torch.Tensor."):
            return f"{written[0]}.{name.rpartition('.')[2]}({', '.join(written[1:])})"
        return f"{name}({', '.join(written)})"

    def _tensor(self, tensor: torch.Tensor, name: str) -> str:
        if not is_plain(tensor) or tensor.is_conj() or tensor.is_neg():
            raise Inexpressible("a sparse, quantized or lazily conjugated tensor")
        flat, key = flat_storage(tensor), (tensor.untyped_storage().data_ptr(), tensor.dtype)
        if key not in self._storages and tensor.is_contiguous() and flat.numel() == tensor.numel():
            self._storages[key] = name
            return self._values(flat) + (f".reshape({tuple(tensor.shape)})" if tensor.ndim != 1 else "")
        if key not in self._storages:
            self._storages[key] = f"{name}_storage"
            self.constants.append(f"{name}_storage = {self._values(flat)}")
        view = f"{tuple(tensor.shape)}, {tensor.stride()}, {tensor.storage_offset()}"
        return f"{self._storages[key]}.as_strided({view}).detach()"

    def _values(self, flat: torch.Tensor) -> str:
        placed = "" if self._device == "cpu" else f".to({self._device!r})"
        if flat.numel() > _MOST_SPELLED_OUT:
            packed = base64.b64encode(zlib.compress(flat.view(torch.uint8).numpy().tobytes())).decode()
            text = "\n".join(textwrap.wrap(packed, 100))
            return f'torch.frombuffer(bytearray(decompress(b64decode("""\n{text}\n"""))), dtype={flat.dtype}){placed}'
        numbers = to_array(flat).tolist()
        if format_of(flat.dtype) and not flat.is_complex() and flat.itemsize <= 4:
            numbers = [float(str(number)) for number in flat.float().numpy()]  # the fewest digits that say the same
        items = [self.expression(number) for number in numbers]
        listed = f"[{items[0]}] * {len(items)}" if len(set(items)) == 1 < len(items) else f"[{', '.join(items)}]"
        return "\n".join(
            textwrap.wrap(
                f"torch.tensor({listed}, dtype={flat.dtype}){placed}",
                100,
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        )


def _is_default_module(value: Any) -> bool:
    """Whether it is one of torch's modules, just as its constructor makes it without arguments."""
    with suppress(TypeError, RuntimeError):
        return getattr(torch.nn, type(value).__name__, None) is type(value) and vars(type(value)()) == vars(value)
    return False


def _public_name(func: Any) -> str:
    if isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{func}"
    # torch's own table calls some functions by an alias.
    name = getattr(func, "__name__", "")
    homes = {"torch.nn.functional": torch.nn.functional, "torch": torch, "torch.Tensor": torch.Tensor}
    home = next((home for home, module in homes.items() if getattr(module, name, None) is func), None)
    public = f"{home}.{name}" if home else resolve_name(func)
    if not public:
        raise Inexpressible(f"{name or func}, which has no public name")
    return public
