"""The operator, dtype and devices that one part of a test's name holds, such as `SigmoidBf16Case`."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple

from opboard.dtypes import ALIASES
from opboard.importers import operators

DEVICES = frozenset("cpu cuda gpu npu xpu mps rocm hip hpu mlu tpu xla opencl vulkan".split())  # noqa: SIM905
STAND_IN = "anydtype0"  # read as a dtype, in place of whichever one a name holds

_C_DTYPES = {
    "complex_float": "complex64",
    "complex_double": "complex128",
    "complex_half": "complex32",
    "signed_char": "int8",
    "unsigned_char": "uint8",
    "unsigned_short": "uint16",
    "unsigned_int": "uint32",
    "unsigned_long": "uint64",
    "unsigned_long_long": "uint64",
    "long_long": "int64",
    "long_int": "int64",
    "short_int": "int16",
    "long_double": "longdouble",
    "float8_e4m3": "float8_e4m3fn",
    "float8_e8m0fnu": "float8_e8m0fnu",
}
_NOT_DTYPES = {"c32", "c64", "c128", "i4"}  # in a test's name these are sizes
_DTYPES_AT_THE_END = {"half", "double", "int", "boolean"}  # not `double_backward`, `half_pixel`
_DTYPES_ALONE = {"long", "short", "byte", "single"}  # not `cumsum_long`
_FILLER = """
    test tests testing case suite fixture typed param bm bench benchmark op ops operator kernel api torch aten np numpy
    nn functional refs forward accuracy reference correctness perf unary binary elementwise reduction
    neg_view conj_view neg_conj_view view_replay abs_error abs_diff abs_tol max_error max_abs max_ulp sub_test
    compare_cpu round_trip
"""
# A number that stands apart keeps its separator, and so joins no phrase: `exp_2` is not `exp2`.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[_ .][0-9]+(?![0-9A-Za-z])")


class Trust(IntEnum):
    """How surely a word means the operator, wherever it stands."""

    TERSE = 0
    COMMONPLACE = 1
    FAMILY = 2
    EVERYDAY = 3
    DISTINCT = 4


class Term(NamedTuple):
    kind: Literal["op", "dtype", "device", "filler", "other"]
    value: str = ""
    spelling: str = ""
    trust: Trust = Trust.DISTINCT


class Clues(NamedTuple):
    op: Term | None
    position: Literal["alone", "first", "inside"]  # of the operator, among the words that say something
    dtype: str | None
    dtype_is_sure: bool
    devices: tuple[str, ...]


def squashed(name: str) -> str:
    return name.lower().replace("_", "").replace(".", "")


def _operator_spellings() -> dict[str, str]:
    """Later entries win, so a short name such as `norm` means torch's top-level operator."""
    spellings = {}
    for namespace, names in operators.NAMESPACES.items():
        for name in names.split():
            spellings[f"{namespace}.{name}"] = f"{namespace}.{name}"
            spellings.setdefault(name, f"{namespace}.{name}")
    top_level = operators.TORCH.split()
    for name in operators.FUNCTIONAL.split():
        spellings[name] = spellings[f"nn.functional.{name}"] = f"nn.functional.{name}" if name in top_level else name
    for name in (*operators.FAMILIES.split(), *operators.OTHERS.split()):
        spellings.setdefault(name, name)
    spellings |= {other: name for name, others in operators.SPELLINGS.items() for other in others.split()}
    spellings |= {name: name for name in top_level}
    # `rsub` and `t` win over `__rsub__` and `T`, which look the same once squashed.
    return {squashed(each): spellings[each] for each in sorted(spellings, key=lambda n: n[0].islower())}


def _vocabulary() -> dict[str, Term]:
    groups = {
        Trust.TERSE: operators.TERSE,
        Trust.COMMONPLACE: operators.COMMONPLACE,
        Trust.FAMILY: operators.FAMILIES,
        Trust.EVERYDAY: operators.EVERYDAY,
    }
    trusts = {word: trust for trust, words in groups.items() for word in squashed(words).split()}
    terms = {word: Term("op", op, word, trusts.get(word, Trust.DISTINCT)) for word, op in OPERATORS.items()}
    dtypes = {**ALIASES, **_C_DTYPES, STAND_IN: STAND_IN}
    terms |= {squashed(word): Term("dtype", dtypes[word], word) for word in dtypes.keys() - _NOT_DTYPES}
    terms |= {device: Term("device", device) for device in DEVICES}
    return terms | dict.fromkeys(squashed(_FILLER).split(), _SILENT)


_OTHER, _SILENT = Term("other"), Term("filler")
OPERATORS = _operator_spellings()
_TERMS = _vocabulary()
_BEGINNINGS = {word[:end] for word in _TERMS for end in range(1, len(word) + 1)}


def _terms(part: str) -> list[Term]:
    """The longest known phrases, left to right, without filler and numbers."""
    words = [*map(str.lower, _WORD.findall(part)), "."]
    terms = []
    start = 0
    while start < len(words) - 1:
        phrase, end = words[start], start + 1
        term, following = _OTHER if phrase.isalpha() else _SILENT, end
        while phrase in _BEGINNINGS:
            found = _TERMS.get(phrase)
            if found and not (found.kind == "dtype" and words[end].isdigit()):  # `float8` is not `float`
                term, following = found, end
            phrase += words[end]
            end += 1
        if term is not _SILENT:
            terms.append(term)
        start = following
    return terms


@lru_cache(maxsize=2**14)
def clues_in(part: str) -> Clues:
    terms = _terms(part)
    kinds = [term.kind for term in terms]
    devices = tuple(term.value for term in terms if term.kind == "device")
    return Clues(*_operator(terms, [*kinds, "end"]), *_dtype(terms, ["start", *kinds]), devices)


def _operator(terms: list[Term], kinds: list[str]) -> tuple[Term | None, Literal["alone", "first", "inside"]]:
    saying = [index for index, kind in enumerate(kinds) if kind in ("op", "other")]
    best: Term | None = None
    where = 0
    for index in saying:
        term, following = terms[index], kinds[index + 1]
        if term.kind != "op":
            continue
        counts = (
            following == "device"
            or term.trust == Trust.DISTINCT
            or (term.trust >= Trust.COMMONPLACE and (following == "dtype" or len(saying) == 1))
            or (term.trust >= Trust.FAMILY and index == saying[0])
        )
        if counts and (best is None or term.trust > best.trust):
            best, where = term, index
    return best, "alone" if len(saying) == 1 else "first" if saying and where == saying[0] else "inside"


def _dtype(terms: list[Term], kinds_before: list[str]) -> tuple[str | None, bool]:
    best, best_score = None, 0
    for index, term in enumerate(terms):
        if term.kind != "dtype":
            continue
        if kinds_before[index] == "device":
            score = 3
        elif len(terms) == 1 or any(map(str.isdigit, term.spelling)):
            score = 2
        elif term.spelling in _DTYPES_AT_THE_END:
            score = all(later.kind != "other" for later in terms[index + 1 :])
        else:
            score = term.spelling not in _DTYPES_ALONE
        if score > best_score:
            best, best_score = term.value, score
    return best, best_score > 1
