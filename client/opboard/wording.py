"""Text that the terminal, the pages and exported files write alike."""

import re
from collections.abc import Mapping
from typing import Any

_FORMULA = re.compile(r"'*[=+\-@\s]")


def counted(counts: Mapping[Any, int]) -> str:
    """Such as "1,024 pass, 3 fail"."""
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)


def duration(ns: float) -> str:
    scale, unit = next((pair for pair in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")) if ns >= pair[0] * 0.9995), (1, "ns"))
    return f"{float(f'{ns / scale:.3g}'):,g} {unit}"


def printable(text: str) -> str:
    """What a kernel printed must neither drive a terminal nor break XML."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def as_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and `from_cell` trims the spaces that people leave."""
    return f"'{text}" if _FORMULA.match(text) or text[-1:].isspace() else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell[0] == "'" and as_cell(cell[1:]) == cell else cell.strip()
