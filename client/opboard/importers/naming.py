"""Places a test on the board: its operator, dtype and device, from its names."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from opboard.dtypes import DTYPES, canonical_dtype
from opboard.errors import BadInput
from opboard.importers.repeats import fitted
from opboard.importers.words import OPERATORS, STAND_IN, Clues, Trust, clues_in, squashed
from opboard.models import MAX_NAME

UNKNOWN = "unknown"
Place = tuple[str, str, str]  # op, dtype, device
Role = Literal["module", "class", "function", "parameter"]
Parts = Sequence[tuple[Role, Clues]]

_GROUPS = ("op", "dtype", "device", "backend", "case")
# A dot ends a part, unless it follows one of torch's namespaces.
_PART = re.compile(r"(?:\b(?:nn|functional|linalg|special|fft|masked|sparse|signal|windows)\.(?=[a-z])|[\w ])+")
_CLASS = re.compile(r"Test[A-Z_].*|.*[a-zA-Z0-9](?:Tests?|TestCase|TestSuite|Fixture)")
_COMPLEX = re.compile(r"complex<(?:\w+::)*(?=\w)")
_DIMENSIONS = re.compile(r"x(?<=[0-9?*]x)(?=b?f[0-9]|i[0-9])")  # their end, in MLIR's `4x?xbf16`
_LONG_NUMBER = re.compile(r"[0-9]{4,}")  # part of no operator or dtype
_KERNEL = re.compile(r"BM_(\w+)<")
_DTYPES = frozenset(DTYPES)


def place(group: str, name: str, type_param: str = "", value_param: str = "") -> Place:
    """`group` is the test's module and class."""
    # Most names differ from their neighbours only in a last number or dtype, so the rest is worked out once.
    stem = name.rstrip("0123456789]")
    if stem[-1:] in "_-/[=":
        name = stem[:-1]
    stem, _, last = name.rpartition("_")
    if last in _DTYPES:
        op, dtype, device = _place(group, f"{stem}_{STAND_IN}", type_param, value_param)
        return op, last if dtype == STAND_IN else dtype, device
    return _place(group, name, type_param, value_param)


@lru_cache(maxsize=2**14)
def _place(group: str, name: str, type_param: str, value_param: str) -> Place:
    if not name.startswith("BM_") and (plain := _LONG_NUMBER.sub("0000", name)) != name:
        return _place(group, plain, type_param, value_param)
    own = _parts_of_name(name)
    values: Parts = [("parameter", clues_in(part)) for part in _split(value_param)]
    types: Parts = [("parameter", clues_in(part)) for part in _split(type_param)]
    outer = _parts_of_group(group)
    op = _operator([*own, *values, *types, *outer])
    dtype = _dtype(types) or _dtype([*own, *values]) or _dtype(outer)
    if not op and dtype and (kernel := _KERNEL.match(name)):
        op = kernel[1][:MAX_NAME]
    return op or UNKNOWN, dtype or UNKNOWN, _device([*own, *values, *types], outer)


def _split(text: str) -> list[str]:
    if not text:
        return []
    return _PART.findall(_DIMENSIONS.sub(" ", _COMPLEX.sub("complex ", text) if "<" in text else text))


def _parts_of_name(name: str) -> Parts:
    parts: list[tuple[Role, Clues]] = []
    role: Role = "function"
    for part in _split(name):
        if "Test" in part and _CLASS.fullmatch(part):
            parts.append(("class", clues_in(part)))
            role = "function"
        else:
            parts.append((role, clues_in(part)))
            role = "parameter"
    return parts


@lru_cache(maxsize=1024)
def _parts_of_group(group: str) -> Parts:
    return [("module" if part.islower() else "class", clues_in(part)) for part in reversed(_split(group))]


def _weight(role: Role, clues: Clues) -> int:
    """How much a part's operator counts against those of the test's other parts."""
    assert clues.op
    distinct, alone = clues.op.trust == Trust.DISTINCT, clues.position == "alone"
    if clues.op.trust <= Trust.FAMILY:
        return 2 if clues.op.trust == Trust.FAMILY else 1
    if role == "function" and clues.devices:  # test_reference_mul_cpu_float32
        return 10
    if role == "class" and alone:  # MatmulTest.Transpose
        return 9
    if role == "function" and (alone or (distinct and clues.position == "first")):  # test_conv2d[relu]
        return 8
    if role == "parameter" and alone:  # test_max_error[exp]
        return 7
    if role != "function" and (alone or (distinct and clues.position == "first")):  # test_conv2d.test_with_relu
        return 6
    return 4 if distinct else 3


def _operator(parts: Parts) -> str | None:
    found = [(_weight(role, clues), -index, role, clues.op) for index, (role, clues) in enumerate(parts) if clues.op]
    if not found:
        return None
    _, _, winner, best = max(found)
    if winner in ("class", "module"):  # TestSoftmax.test_log_softmax
        narrower = (op for _, _, role, op in found if role == "function" and best.spelling in op.spelling)
        best = next(narrower, best)
    return best.value


def _dtype(parts: Parts) -> str | None:
    guess = None
    for _, clues in parts:
        if clues.dtype_is_sure:
            return clues.dtype
        guess = guess or clues.dtype
    return guess


def _device(own: Parts, outer: Parts) -> str:
    named = [device for _, clues in own for device in clues.devices]
    around = [device for _, clues in outer for device in reversed(clues.devices)]
    if named and around and named[-1] == around[0]:  # as torch names them: TestCommonCPU.test_cuda_like_cpu
        return named[-1]
    # Beside another device, the CPU is the reference.
    devices = named[::-1] + around[:1]
    return next((device for device in devices if device != "cpu"), "cpu" if devices else UNKNOWN)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise BadInput(f"the pattern {pattern!r} is not a regular expression: {error}") from None
    if not compiled.groupindex or not set(compiled.groupindex) <= set(_GROUPS):
        raise BadInput(f"the pattern {pattern!r} needs named groups such as (?P<op>…), from: {', '.join(_GROUPS)}")
    return compiled


def by_pattern(patterns: Sequence[re.Pattern[str]], name: str, case: str, found: Place) -> tuple[Place, str]:
    """The place and case name after the first pattern that matches has had its say."""
    match = next(filter(None, (pattern.search(text) for pattern in patterns for text in (name, case))), None)
    if not match:
        return found, case
    said = {group: text.strip() for group, text in match.groupdict("").items() if text.strip()}
    op = OPERATORS.get(squashed(said["op"]), said["op"]) if "op" in said else found[0]
    dtype = canonical_dtype(said["dtype"]) if "dtype" in said else found[1]
    device = said.get("backend") or said.get("device", found[2]).lower()
    return (fitted(op, MAX_NAME), fitted(dtype, MAX_NAME), device), said.get("case", case)
