"""opboard's verdict inside a plain test."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opboard.models import Result


def check(
    fn: Callable[..., Any], *inputs: Any, backend: str = "eager:cpu", op: str | None = None, **options: Any
) -> "Result":
    """Judge `fn(*inputs)` on a backend, in this process. Raises `AssertionError` for anything but a pass.

    `op` defaults to the function's name. `options` are those of `case`, such as `reference=`.
    """
    __tracebackhide__ = True
    import torch

    from opboard_worker.backends.registry import open_backend
    from opboard_worker.cases.definition import case, collecting
    from opboard_worker.inputs.make import global_generators_restored
    from opboard_worker.tensors import is_inexact
    from opboard_worker.trees import tensors_in
    from opboard_worker.verdict.judge import judge

    tensors = sorted(tensors_in(inputs), key=is_inexact, reverse=True)
    dtype = tensors[0].dtype if tensors else torch.get_default_dtype()
    name = op or getattr(fn, "__name__", type(fn).__name__)
    with collecting() as cases:
        case(op=name, dtypes=[dtype], inputs=lambda make: inputs, **options)(fn)
    with global_generators_restored():
        result = judge(cases[0], open_backend(backend)).result
    if result["status"] != "pass":
        raise AssertionError(f"{result['status']} on {backend}: {result.get('message')}")
    return result
