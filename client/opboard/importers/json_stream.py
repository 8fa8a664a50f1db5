"""Walks a JSON document of any size, holding one value at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from opboard.errors import BadInput

_CHUNK = 2**18
_MAX_VALUE = 2**26
_SPACE = re.compile(r"\s*")
_DECODE = json.JSONDecoder(strict=False).raw_decode  # takes the bare NaN and Infinity that Google Benchmark writes


class JsonStream:
    """After each key of `keys` and each step of `items`, the caller must read the value that follows."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._lines_before = 0

    def keys(self) -> Iterator[str]:
        for _ in self._members("{", "}"):
            key = self.value()
            self._take(":")
            yield key

    def items(self) -> Iterator[None]:
        return self._members("[", "]")

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODE(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if not (may_go_on and self._read_more()):
                    raise self._fault(error.msg, error.pos, may_go_on) from None
            except (RecursionError, ValueError):
                raise self._fault("a value is nested too deeply, or too long", self._at, False) from None
            else:
                if len(self._text) - end >= 16 or not self._read_more():  # a number may go on
                    self._at = end
                    return value

    def peek(self) -> str:
        """The next character that is not a space; none at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def end(self) -> None:
        if self.peek():
            raise self._fault("more follows the document's end", self._at, False)

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() == closing:
            self._take(closing)
            return
        yield
        while self._take("," + closing) == ",":
            yield

    def _take(self, allowed: str) -> str:
        found = self.peek()
        if not found or found not in allowed:
            raise self._fault(f"Expecting {' or '.join(allowed)}", self._at, not found)
        self._at += 1
        return found

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > _MAX_VALUE:
            raise self._fault("one entry is longer than the limit of 64 MiB", self._at, False)
        more = self._file.read(max(_CHUNK, held))
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _fault(self, problem: str, at: int, cut_short: bool) -> BadInput:
        line = self._lines_before + self._text.count("\n", 0, at) + 1
        return BadInput(
            f"line {line}: {'the file is cut short, or ends badly' if cut_short else 'bad JSON'}: {problem}"
        )
