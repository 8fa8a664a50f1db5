"""The table for the older format that Paddle-Lite reads, in which Paddle's API cannot build every operator."""

from typing import Any

from paddle.base.layer_helper import LayerHelper

from opboard_worker.backends.base import Unsupported
from opboard_worker.backends.paddle.table import TABLE, Entry


def _operator(type: str, inputs: dict[str, Any], **attributes: Any) -> Any:
    helper = LayerHelper(type)
    output = helper.create_variable_for_type_inference(inputs["X"].dtype)
    helper.append_op(type=type, inputs=inputs, outputs={"Out": output}, attrs=attributes)
    return output


def _unary(type: str) -> Entry:
    return lambda x: _operator(type, {"X": x})


def _sum(x: Any, dim: list[int] | None = None, keepdim: bool = False) -> Any:
    return _operator("reduce_sum", {"X": x}, dim=dim or [0], keep_dim=keepdim, reduce_all=not dim)


def _batch_norm(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, *rest: Any) -> Any:
    if training:
        raise Unsupported("Paddle-Lite has batch_norm only for inference")
    return TABLE["aten::batch_norm"](x, weight, bias, mean, variance, training, *rest)


_UNARY = "abs cos erf exp floor log rsqrt sigmoid sign sin sqrt square tanh"

LEGACY_TABLE: dict[str, Entry] = {
    **{name: entry for name, entry in TABLE.items() if name.startswith("aten::")},
    **{f"aten::{name}": _unary(name) for name in _UNARY.split()},
    **{f"aten::{name}": lambda x, y: _operator("matmul_v2", {"X": x, "Y": y}) for name in ("matmul", "mm", "bmm")},
    "aten::sum": _sum,
    "aten::batch_norm": _batch_norm,
}
