"""Writes the script."""

import math
import re
import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import torch

from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call
from opboard_worker.repro.source import Inexpressible, Source
from opboard_worker.tensors import is_inexact
from opboard_worker.trees import leaves, named_leaves
from opboard_worker.verdict.canonical import canonical_outputs, factorisation_of
from opboard_worker.verdict.findings import Finding
from opboard_worker.verdict.observation import chosen_outputs, cotangent, gradient_name, input_name
from opboard_worker.verdict.trace import Trace, tracing

_ENGINES = {
    "eager": "fn",
    "inductor": "torch.compile(fn, dynamic=False)",
    "inductor-dynamic": "torch.compile(fn, dynamic=True)",
}
_IMPORTS = (
    ("base64", "b64decode"),
    *(("math", name) for name in ("copysign", "inf", "isnan", "nan")),
    ("zlib", "decompress"),
)


def write_script(
    case: Case,
    backend: str,
    vendors: Sequence[str],
    call: Call,
    finding: Finding | None,
    story: str,
    mode: AbstractContextManager[Any] | None = None,
) -> str:
    """Without a finding, the fault is that the call raises or dies. The call is made under `mode`."""
    engine, _, device = backend.partition(":")
    call = call.copy()
    mode = mode or nullcontext()
    _refuse_foreign_code(call, mode)
    source = Source(device)
    parameters = ", ".join(dict.fromkeys(source.define(each, f"x{n}") for n, each in enumerate(call.tensors)))
    inputs = [source.expression(tensor) for tensor in call.tensors]
    returned: Any = ()
    with torch.set_grad_enabled(call.needs_gradients), mode, source, nullcontext() if finding else suppress(Exception):
        returned = call.fn(*call.args)
    if not source.lines and finding is None:
        raise Inexpressible("code that raises before it reaches torch")
    body = [*source.lines, f"return {source.expression(tuple(leaves(returned)))}"]
    source.lines = []
    for position, (_, leaf) in enumerate(named_leaves(returned, "")):
        source.call_it(leaf, f"outputs[{position}]")
    check = _Check(case, source, returned, inputs).lines(finding) if finding else []
    code = "\n".join(
        [
            "def fn(" + parameters + "):",
            textwrap.indent("\n".join(body), "    "),
            "\n",
            *source.constants,
            "",
            f"outputs = {_runner(engine)}({parameters})",
            *source.lines,
            *check,
        ]
    )
    imports = [f"from {module} import {name}" for module, name in _IMPORTS if re.search(rf"(?<![\w.]){name}\b", code)]
    threads = f"torch.set_num_threads({torch.get_num_threads()})"  # the order of a sum can depend on it
    comment = [f"{case.key.op} in {case.key.dtype} on {backend}, torch {torch.__version__}:", *story.splitlines()[:3]]
    heading = textwrap.wrap(" ".join(comment), 100, initial_indent="# ", subsequent_indent="# ")
    packages = [f"import {name}" for name in ("torch", *vendors)]
    return "\n".join([*heading, *imports, "", *packages, "", threads, "\n", code, ""])


def _runner(engine: str) -> str:
    if engine in _ENGINES:
        return _ENGINES[engine]
    if engine in torch.compiler.list_backends(exclude_tags=()):
        return f"torch.compile(fn, backend={engine!r}, dynamic=False)"
    raise Inexpressible(f"the engine {engine}, and scripts are written for eager and for torch.compile")


def _refuse_foreign_code(call: Call, mode: AbstractContextManager[Any]) -> None:
    trace, copy = Trace(), call.copy()
    with suppress(Exception), mode, tracing(trace, watch_extensions=True):
        copy.fn(*copy.args)
    if trace.foreign_code:
        raise Inexpressible(trace.foreign_code)


class _Check:
    """The lines that test the faulty value, and fail."""

    def __init__(self, case: Case, source: Source, returned: Any, inputs: list[str]) -> None:
        self._source, self._inputs = source, inputs
        self._op = factorisation_of(returned) or case.key.op
        self._outputs = chosen_outputs(returned, case.outputs)

    def lines(self, finding: Finding) -> list[str]:
        value = self._value(finding.value_name)
        if finding.index is not None:
            return [f"value = {value}", *self._element(finding)]
        storage = ".untyped_storage().data_ptr()"
        sharing = f"[n for n, x in enumerate([{', '.join(self._inputs)}]) if x{storage} == {value}{storage}]"
        shared = [n for n in range(len(self._inputs)) if f"input {n} " in f"{finding.expected} "]
        checks = {
            "shape": (f"tuple({value}.shape)", finding.expected),
            "stride": (f"{value}.stride()", finding.expected),
            "dtype": (f"{value}.dtype", f"torch.{finding.expected}"),
            "alias": (sharing, shared),
        }
        if finding.property not in checks or (finding.property == "dtype" and not hasattr(torch, finding.expected)):
            raise Inexpressible(f"a check of {finding.property} that only opboard can make")
        actual, expected = checks[finding.property]
        what = "the inputs that share its memory" if finding.property == "alias" else finding.property
        return [
            f"actual, expected = {actual}, {expected}",
            f'assert actual == expected, f"{what}: expected {{expected}}, got {{actual}}"',
        ]

    def _element(self, finding: Finding) -> list[str]:
        index, expected = finding.index or (), finding.expected
        is_number = not isinstance(self._outputs.get(finding.value_name, torch.empty(0)), torch.Tensor)
        picked = "torch.view_as_real(value)" if finding.details.get("by_parts") else "value"
        picked += "" if is_number else f"[{', '.join(map(str, index)) or '()'}].item()"
        allowed = finding.details["allowed"]
        is_right = "abs(actual - expected) <= allowed"
        if isinstance(expected, float) and not math.isfinite(expected):
            is_right = "isnan(actual)" if math.isnan(expected) else "actual == expected"
        elif expected == finding.actual:
            is_right = "actual == 0 and copysign(1, actual) == copysign(1, expected)"
        return [
            f"actual = {picked}",
            f"expected = {self._source.expression(expected)}",
            *([f"allowed = {allowed:.4g}"] if "allowed" in is_right else []),
            f'assert {is_right}, f"expected {{expected}}, got {{actual}}"',
        ]

    def _value(self, name: str) -> str:
        source = self._source
        if name in self._outputs:
            return source.expression(self._outputs[name])
        for position, written in enumerate(self._inputs):
            if name == input_name(position):
                return written
            if name == gradient_name(position):
                return self._gradient(written)
        with source:
            derived = canonical_outputs(self._op, self._outputs)
        if name not in derived:
            raise Inexpressible(f"a check of {name} that only opboard can make")
        return source.expression(derived[name])

    def _gradient(self, of: str) -> str:
        outputs, incoming = [], []
        for position, output in enumerate(self._outputs.values()):
            if isinstance(output, torch.Tensor) and output.requires_grad and is_inexact(output):
                weights = cotangent(position, output.shape, output.is_complex()).to(output.dtype, copy=True)
                outputs.append(self._source.expression(output))
                incoming.append(self._source.define(weights, f"incoming{position}"))
        return f"torch.autograd.grad([{', '.join(outputs)}], {of}, [{', '.join(incoming)}], materialize_grads=True)[0]"
