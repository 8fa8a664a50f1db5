"""From a backend's name to its engine."""

import importlib
import traceback
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points

import torch

from opboard.errors import BadInput
from opboard_worker.backends.base import Engine, Unavailable
from opboard_worker.backends.errors import first_line

_EXTRA_OF_PACKAGE = {"paddle": "paddle", **dict.fromkeys(("onnx", "onnxruntime", "onnxscript"), "onnxruntime")}


def import_vendors(modules: Iterable[str]) -> None:
    """Packages that register a device or a `torch.compile` backend when they are imported."""
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise BadInput(f"--import {module}: {type(error).__name__}: {first_line(error)}") from None


@cache
def _entry_points() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="opboard.engines")}


def engine_names() -> list[str]:
    """Those with an entry point, then the `torch.compile` backends that are not for debugging."""
    return list(dict.fromkeys([*sorted(_entry_points()), *torch.compiler.list_backends()]))


def engine_class(name: str) -> type[Engine]:
    if name not in _entry_points():
        if name not in torch.compiler.list_backends(exclude_tags=()):
            raise BadInput(f"no engine is called {name!r}; there are {', '.join(engine_names())}")
        from opboard_worker.backends.dynamo import Dynamo

        return Dynamo
    try:
        loaded: type[Engine] = _entry_points()[name].load()
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and (extra := _EXTRA_OF_PACKAGE.get(error.name or "")):
            raise Unavailable(f"{error.name} is not installed; opboard's [{extra}] extra brings it") from None
        raise Unavailable(f"{_entry_points()[name].module} does not import: {first_line(error)}") from None
    return loaded


def open_backend(name: str) -> Engine:
    engine, colon, device = name.partition(":")
    if not colon or not device:
        raise BadInput(f"backend {name!r}: write it as ENGINE:DEVICE, such as eager:cpu")
    try:
        found = engine_class(engine)
        return found(name, found.open_device(device))
    except BadInput as error:
        raise BadInput(f"backend {name!r}: {error}") from None
    except Exception as error:
        reason = error if isinstance(error, Unavailable) else traceback.format_exception_only(error)[0].strip()
        raise Unavailable(f"{name} cannot run here: {reason}") from None
