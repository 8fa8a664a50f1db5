"""Which cases a run's selection covers."""

from fnmatch import fnmatchcase

from opboard.models import Selection


def selects_op(selection: Selection | None, op: str) -> bool:
    globs = (selection or {}).get("op")
    return not globs or any(op == glob or fnmatchcase(op, glob) for glob in globs)


def selects(selection: Selection | None, op: str, dtype: str, case: str) -> bool:
    if not selection:
        return True
    dtypes, cases = selection.get("dtype"), selection.get("case")
    return (not dtypes or dtype in dtypes) and (not cases or case in cases) and selects_op(selection, op)
