"""Which part of a suite a run covers: its selection, and its shard."""

import re
from fnmatch import fnmatchcase

from opboard.errors import BadInput
from opboard.models import Selection


def selects_op(selection: Selection | None, op: str) -> bool:
    globs = (selection or {}).get("op")
    return not globs or any(op == glob or fnmatchcase(op, glob) for glob in globs)


def selects(selection: Selection | None, op: str, dtype: str, case: str) -> bool:
    if not selection:
        return True
    dtypes, cases = selection.get("dtype"), selection.get("case")
    return (not dtypes or dtype in dtypes) and (not cases or case in cases) and selects_op(selection, op)


def parse_shard(text: str | None) -> tuple[int, int] | None:
    """Which shard, counted from 1, of how many."""
    if not text:
        return None
    match = re.fullmatch(r"(\d{1,5})/(\d{1,5})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BadInput(f"shard {text!r}: write it as I/N, with I from 1 to N")
    return int(match[1]), int(match[2])
