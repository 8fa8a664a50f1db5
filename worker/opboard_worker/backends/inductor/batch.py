"""Builds many of Inductor's C++ kernels in one run of the compiler, most of whose time goes to the headers."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self
from unittest import mock

from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CppPythonBindingsCodeCache
from torch._inductor.exc import CppCompileError


class _Kernel:
    """Stands where Inductor expects a built kernel. One that its batch did not build is built alone when called."""

    def __init__(self, argtypes: Sequence[str], source: str) -> None:
        self.argtypes, self.source = argtypes, source
        self.built: Callable[[tuple[Any, ...]], None] | None = None

    def __call__(self, *args: Any) -> None:
        if not self.built:
            alone = CppPythonBindingsCodeCache.load_pybinding(self.argtypes, self.source)
            self.built = lambda args: alone(*args)
        self.built(args)


class KernelBatch:
    """Inside its `with` block, kernels are collected instead of built."""

    def __init__(self) -> None:
        self._kernels: dict[str, _Kernel] = {}
        self._patch = mock.patch.object(AsyncCompile, "cpp_pybinding", self._collect)

    def __enter__(self) -> Self:
        self._patch.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._patch.stop()

    def __len__(self) -> int:
        return len(self._kernels)

    def _collect(self, argtypes: Sequence[str], source: str) -> _Kernel:
        return self._kernels.setdefault(source, _Kernel(argtypes, source))

    def build(self) -> None:
        _build(list(self._kernels.values()))


def _build(kernels: list[_Kernel]) -> None:
    if len(kernels) < 2:
        return
    with suppress(CppCompileError):
        entry = CppPythonBindingsCodeCache.load(_source(kernels)).kernel
        for number, kernel in enumerate(kernels):
            kernel.built = partial(entry, number)
        return
    # Halving finds the one that does not compile, which then raises in its own case.
    _build(kernels[: len(kernels) // 2])
    _build(kernels[len(kernels) // 2 :])


def _source(kernels: list[_Kernel]) -> str:
    """A Python extension whose one function takes a kernel's number and a tuple of its arguments."""
    definitions, branches = [], []
    for number, kernel in enumerate(kernels):
        definitions.append(kernel.source.replace(" kernel(", f" kernel_{number}(", 1))
        types = (argtype.replace("const ", "") for argtype in kernel.argtypes)
        arguments = ", ".join(f"parse_arg<{type}>(given, {position})" for position, type in enumerate(types))
        branches.append(f"case {number}: kernel_{number}({arguments}); break;")
    dispatch = (
        "PyObject* given = PyTuple_GET_ITEM(args, 1);\n"
        f"switch (parse_arg<int64_t>(args, 0)) {{ {' '.join(branches)} }}\n"
        "Py_RETURN_NONE;"
    )
    bindings = CppPythonBindingsCodeCache.suffix_template.format(
        arg_len=2, call_entry_func=dispatch, entry_func="kernel", extra_parse_arg=""
    )
    return "\n".join([*definitions, bindings])
