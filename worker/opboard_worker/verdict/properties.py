"""Everything beside values: structure, shapes, dtypes, aliasing, strides and untouched inputs."""

import numbers
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch

from opboard.measures import FORMATS, distance
from opboard_worker.tensors import dtype_name, format_of, holds_the_same, is_plain, memory_of, shape_of, to_array
from opboard_worker.verdict import operators
from opboard_worker.verdict.findings import Finding, wrong_elements
from opboard_worker.verdict.observation import Observation, input_name
from opboard_worker.verdict.oracle import Expectation, Oracle


def is_numeric(value: Any) -> bool:
    return isinstance(value, torch.Tensor | numbers.Number) or hasattr(value, "__array__")


def form_faults(oracle: Oracle, expectation: Expectation, seen: Observation, exempt: set[str]) -> Iterator[Finding]:
    """Faults after which values cannot be compared."""
    truth = expectation.truth
    if seen.outputs.keys() != truth.outputs.keys():
        yield Finding("structure", "the outputs", _listed(truth.outputs), _listed(seen.outputs))
        return
    if truth.gradients and not seen.gradients and any(to_array(each).any() for each in truth.gradients.values()):
        yield Finding("structure", "the gradients", _listed(truth.gradients), "none: no output is differentiable")
    for name, actual in seen.outputs.items():
        expected = truth.outputs[name]
        if name in exempt:
            continue
        if is_numeric(expected) != is_numeric(actual):
            yield Finding("dtype", name, _kind(expected), _kind(actual))
        elif not is_numeric(expected):
            if isinstance(expected, str) and expected != actual:
                yield Finding("value", name, expected, str(actual))
        elif shape_of(actual) != shape_of(expected):
            yield Finding("shape", name, str(shape_of(expected)), str(shape_of(actual)))
        elif wanted := _other_kind(oracle, expectation, name, actual):
            yield Finding("dtype", name, wanted, _kind(actual))
        elif (ours := _quantization(actual)) != (theirs := _quantization(expected)) and ours and theirs:
            yield Finding("dtype", name, theirs, ours)


def _other_kind(oracle: Oracle, expectation: Expectation, name: str, actual: Any) -> str | None:
    """The dtype that the output should have had, if it has another."""
    modelled = expectation.model.outputs.get(name) if expectation.model else None
    # A reference that works in float64 or complex128 whatever it is given says nothing about the dtype.
    always_wide = (
        oracle.case.reference
        and oracle.input_format != FORMATS["float64"]
        and _kind(modelled) in ("float64", "complex128")
    )
    if modelled is not None and not always_wide:
        return _kind(modelled) if _kind(modelled) != _kind(actual) else None
    expected_kind, actual_kind = (to_array(value).dtype.kind for value in (expectation.truth.outputs[name], actual))
    format = format_of(actual.dtype) if isinstance(actual, torch.Tensor) else None
    if expected_kind in "fc" and not getattr(actual, "is_quantized", False):
        is_too_coarse = format is not None and format.eps > oracle.input_format.eps
        return "a floating type as precise as the inputs'" if actual_kind != expected_kind or is_too_coarse else None
    return None


def mutation_faults(expectation: Expectation, seen: Observation) -> Iterator[Finding]:
    """Inputs that changed, though the definition leaves them alone."""
    for position, (before, after) in enumerate(zip(expectation.draw.call.tensors, seen.inputs, strict=True)):
        model = expectation.model
        if holds_the_same(before, after) or (model and not holds_the_same(before, model.inputs[position])):
            continue
        name = input_name(position)
        if name in updated_inputs(expectation):
            continue
        expected, actual = to_array(before), to_array(after)
        if expected.shape == actual.shape and (changed := distance(actual * 1.0, expected * 1.0) > 0).any():
            yield wrong_elements("mutation", name, changed * 2.0, actual, expected, 0.0)
        else:
            yield Finding("mutation", name, "it untouched", "another layout, or other bits in or around it")


def updated_inputs(expectation: Expectation) -> list[str]:
    """The inputs that the truth writes to."""
    pairs = enumerate(zip(expectation.draw.call.tensors, expectation.truth.inputs, strict=True))
    return [
        input_name(position)
        for position, (before, after) in pairs
        if (
            after._version > 1
            or not expectation.model
            or not holds_the_same(before, expectation.model.inputs[position])
        )
        and (before.shape != after.shape or distance(to_array(after) * 1.0, to_array(before) * 1.0).any())
    ]


def alias_faults(oracle: Oracle, model: Observation, seen: Observation) -> Iterator[Finding]:
    # A reference may be a view for brevity's sake, where the operator itself promises none.
    must_alias = oracle.case.reference is None or operators.short_name(oracle.case.key.op) in operators.VIEWS
    expected, actual = _aliases(model), _aliases(seen)
    for name in expected.keys() & actual.keys():
        if actual[name] - expected[name] or (must_alias and expected[name] - actual[name]):
            yield Finding("alias", name, _sharing(expected[name]), _sharing(actual[name]))


def _aliases(seen: Observation) -> dict[str, set[str]]:
    """For each output, the inputs and earlier outputs that share its memory."""
    owners = defaultdict(set)
    for position, tensor in enumerate(seen.inputs):
        owners[memory_of(tensor)].add(f"input {position}")
    aliases = {}
    for name, output in seen.outputs.items():
        if isinstance(output, torch.Tensor) and (memory := memory_of(output)):
            aliases[name] = set(owners[memory])
            owners[memory] = owners[memory] or {name}
    return aliases


def _sharing(names: set[str]) -> str:
    return f"the memory of {' and '.join(sorted(names))}" if names else "memory of its own"


def stride_faults(eager: Observation, seen: Observation) -> Iterator[Finding]:
    for name, actual in seen.outputs.items():
        expected = eager.outputs.get(name)
        if not all(isinstance(each, torch.Tensor) and is_plain(each) and each.numel() for each in (actual, expected)):
            continue
        assert isinstance(expected, torch.Tensor)
        strides = zip(actual.shape, actual.stride(), expected.stride(), strict=False)
        if any(size > 1 and ours != theirs for size, ours, theirs in strides):
            yield Finding("stride", name, str(expected.stride()), str(actual.stride()))


def bookkeeping_faults(eager: Observation, seen: Observation, names: set[str]) -> Iterator[Finding]:
    for name in sorted(names):
        expected, actual = eager.outputs[name], seen.outputs[name]
        if (shape_of(actual), _kind(actual)) != (shape_of(expected), _kind(expected)):
            yield Finding(
                "shape", name, f"{_kind(expected)} {shape_of(expected)}", f"{_kind(actual)} {shape_of(actual)}"
            )
        elif (differs := to_array(actual) != to_array(expected)).any():
            yield wrong_elements("value", name, differs * 2.0, to_array(actual), to_array(expected), 0.0)


def _kind(value: Any) -> str:
    return dtype_name(value.dtype) if isinstance(value, torch.Tensor) else f"Python's {type(value).__name__}"


def _quantization(value: Any) -> str | None:
    if getattr(value, "is_quantized", False) and value.qscheme() == torch.per_tensor_affine:
        return f"scale {value.q_scale():.7g} and zero point {value.q_zero_point()}"
    return None


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(values) or "none"
