"""Reads the code that Inductor generated, to tell who computed what."""

import re
from dataclasses import dataclass
from typing import Self

from opboard_worker.verdict import operators
from opboard_worker.verdict.trace import TORCH_NAMESPACES

_NAMESPACES = "|".join(TORCH_NAMESPACES)
# The kernels' own source comes before it, and a benchmark after it.
_WRAPPER = re.compile(r"^ *def \w+\((?:self, )?args\).*?(?=^def (?:get_args|benchmark_)|\Z)", re.MULTILINE | re.DOTALL)
_KERNEL = re.compile(r"\b(?:cpp|triton|mps|halide|mlir|dvm)_\w*?fused\w*")
_CALLED_FROM_PYTHON = re.compile(rf"^[^#\n]*?\b(?:extern_kernels|{_NAMESPACES}|npu)\.(\w+)[\w.]*\(", re.MULTILINE)
_CALLED_FROM_CPP = re.compile(r"\baoti_torch_(?:cpu|cuda|xpu|mps|npu)_(\w+?)(?:_out)?\(")
_CALLED_FROM_CPP_ANYWHERE = re.compile(r"\baoti_torch_(scatter|scatter_reduce|index_put|copy_)(?:_out)?\(")
_CALLED_BY_PROXY = re.compile(rf'"target":\s*"(?:{_NAMESPACES})::(\w+)')

_NEEDS_NO_KERNEL = operators.VIEWS | {"reshape", "set", "resize", "conj", "neg_view", "set_device", "utils"}
# A kernel of only these prepares another's operands.
_PREPARES = operators.MOVES | operators.CASTS | {"constant_pad_nd", "convert_element_type", "unsafe_view", "lift_fresh"}
# ATen writes these into a copy, and the kernel that only makes the copy is named after the whole operator.
_SCATTERS = frozenset({"scatter", "scatter_reduce", "index_put"})
# Operators that go by another name in ATen.
_FAMILIES = (
    re.compile(r"^(add|badd)?(b?mm|mv|matmul|linear|einsum|tensordot|rmatmul)$|^(mkl_)?linear_"),
    re.compile(r"conv"),
    re.compile(r"attention"),
    re.compile(r"^(arg|m)?sort$"),
)


@dataclass(frozen=True)
class Generated:
    kernels: frozenset[str]  # each is named after the operators that it came from
    handed_over: frozenset[str]  # to ATen

    @classmethod
    def in_python(cls, modules: list[str]) -> Self:
        bodies = "\n".join(body for module in modules for body in _WRAPPER.findall(module))
        return cls._of(bodies, _CALLED_FROM_PYTHON.findall(bodies))

    @classmethod
    def in_cpp(cls, sources: list[str]) -> Self:
        """From the files of an AOTInductor package."""
        text = "\n".join(sources)
        patterns = _CALLED_FROM_CPP, _CALLED_FROM_CPP_ANYWHERE, _CALLED_BY_PROXY
        called = [name for pattern in patterns for name in pattern.findall(text)]
        return cls._of(text, called)

    @classmethod
    def _of(cls, text: str, called: list[str]) -> Self:
        handed_over = frozenset(map(operators.short_name, called)) - _NEEDS_NO_KERNEL
        return cls(frozenset(_KERNEL.findall(text)), handed_over)

    def objection(self, op: str) -> str | None:
        """Why this is no test of Inductor: ATen computed the case's operator, or all that is computed."""
        is_handed_whole = any(
            name in _SCATTERS or _is_same(operators.short_name(op), name) for name in self.handed_over
        )
        if is_handed_whole or (self.handed_over and not any(map(self._computes, self.kernels))):
            return f"Inductor generated no kernel for {_listed(self.handed_over)}: ATen computed it"
        return None

    def proof(self) -> str:
        if not self.kernels:
            return "Inductor compiled it, and it needs no kernel of Inductor's"
        rest = f", and left {_listed(self.handed_over)} to ATen" if self.handed_over else ""
        return f"Inductor generated {_listed(self.kernels)}{rest}"

    def _computes(self, kernel: str) -> bool:
        idle = "|".join(sorted(_PREPARES | self.handed_over, key=len, reverse=True))
        return bool(re.sub(rf"(?<=_)(?:{idle}|\d+)(?=_|$)", "", kernel.partition("fused")[2]).strip("_"))


def _is_same(op: str, aten_name: str) -> bool:
    return f"_{op}_" in f"_{aten_name}_" or any(family.search(op) and family.search(aten_name) for family in _FAMILIES)


def _listed(names: frozenset[str]) -> str:
    return ", ".join(sorted(names))
