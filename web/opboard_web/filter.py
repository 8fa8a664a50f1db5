"""The filter box's language, such as `op:conv* dtype:bf16,f16 -status:skip differs`."""

import fnmatch
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from opboard.dtypes import canonical_dtype
from opboard.errors import BadInput
from opboard.models import FAILURES, STATUSES

DIFFERS = "differs"
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_TERM = re.compile(rf'(-?)(?:(\w+):(?!:))?((?:{_QUOTED}|[^\s"])*)(?:\s+|$)')
_VALUE = re.compile(rf"{_QUOTED}|[^,]+")
_STATUSES = (*STATUSES, "missing")


@dataclass(frozen=True)
class Term:
    key: str
    values: tuple[str, ...]  # any may match; `*` stands for any text
    negated: bool = False

    def matches(self, text: str) -> bool:
        return _pattern(self.values).match(text) is not None


@dataclass(frozen=True)
class Filter:
    """Terms with one key are alternatives; all keys must hold, and no negated term."""

    terms: tuple[Term, ...] = ()
    words: tuple[Term, ...] = ()  # typed without a key: each must hold
    differs: bool = False

    def __bool__(self) -> bool:
        return bool(self.terms or self.words or self.differs)

    @classmethod
    def parse(cls, text: str, keys: Collection[str]) -> Self:
        """`keys` are those that the page knows. A word without a key is looked for in the first."""
        terms, words, differs = [], [], False
        text, position = text.strip(), 0
        while position < len(text):
            match = _TERM.match(text, position)
            if match is None:
                raise BadInput("a quotation mark is not closed")
            position = match.end()
            sign, key, rest = match[1], (match[2] or "").lower(), match[3]
            values = [_unquoted(value) for value in _VALUE.findall(rest)]
            if (key or rest) == DIFFERS and not (key or sign) and DIFFERS in keys:
                differs = True
            elif key == DIFFERS or (key and key not in keys) or (not key and rest == DIFFERS):
                known = " ".join(name if name == DIFFERS else f"{name}:" for name in keys)
                raise BadInput(f"“{match[0].strip()}” means nothing on this page, which knows {known}")
            elif values and key:
                terms.append(Term(key, tuple(name for value in values for name in _meant(key, value)), bool(sign)))
            elif values:
                around = tuple(value if "*" in value else f"*{value}*" for value in values)
                words.append(Term(next(iter(keys)), around, bool(sign)))
        return cls(tuple(terms), tuple(words), differs)

    def has(self, key: str) -> bool:
        return any(term.key == key for term in (*self.terms, *self.words))

    def allows(self, key: str, text: str) -> bool:
        wanted = None
        for term in self.terms:
            if term.key == key and term.negated and term.matches(text):
                return False
            if term.key == key and not term.negated:
                wanted = wanted or term.matches(text)
        return wanted is not False and all(w.matches(text) != w.negated for w in self.words if w.key == key)

    def allows_row(self, row: Mapping[str, Any], *keys: str) -> bool:
        return not self or all(self.allows(key, row.get(key) or "") for key in keys)


def filter_text(**values: str | None) -> str:
    """The filter that picks these values."""
    return " ".join(f"{key}:{_quoted(value)}" for key, value in values.items() if value is not None)


def _quoted(value: str) -> str:
    plain = re.fullmatch(r'[^\s",:][^\s",]*', value)
    return value if plain else '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", value))


def _unquoted(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if re.fullmatch(_QUOTED, value) else value


def _meant(key: str, value: str) -> list[str]:
    if key != "status":
        return [canonical_dtype(value) if key == "dtype" else value]
    if value.lower() == "failing":
        return sorted(FAILURES)
    if not any(map(_pattern((value,)).match, _STATUSES)):
        raise BadInput(f"there is no status “{value}”: use {', '.join(_STATUSES)}, or failing")
    return [value]


@lru_cache(maxsize=256)
def _pattern(values: tuple[str, ...]) -> re.Pattern[str]:
    # Cases have brackets in their names, so of a glob's signs only the star is one.
    globs = (re.sub(r"[\[?]", r"[\g<0>]", value) for value in values)
    return re.compile("|".join(map(fnmatch.translate, globs)), re.IGNORECASE)
