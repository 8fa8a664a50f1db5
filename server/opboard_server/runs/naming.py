"""Finding two runs to compare from what people call them."""

from itertools import product
from typing import Any

from sqlalchemy import Connection

from opboard_server.errors import NotFound
from opboard_server.runs.store import COMPLETE, NEWEST_FIRST, RUNS, Run, complete_runs, fetch_runs
from opboard_server.schema import runs

_SHORTEST_PREFIX = 6
_MOST_CANDIDATES = 100


def find_pair(connection: Connection, project_id: int, main_branch: str, base: str, head: str) -> tuple[Run, Run]:
    """Each name is a run's id, a revision or its start, a branch, a backend or a kind of hardware.

    Of the runs that they could mean, these are the two that are most alike otherwise, and the latest.
    """

    def likeness(pair: tuple[Run, Run]) -> tuple[Any, ...]:
        one, other = pair
        same = [getattr(one, name) == getattr(other, name) for name in ("suite", "selection", "backend", "hardware")]
        on_main = (one.branch == main_branch) + (other.branch == main_branch)
        return one.key != other.key, *same, not other.selection, on_main, other.order, one.order

    bases, heads = _named(connection, project_id, "base", base), _named(connection, project_id, "head", head)
    return max(product(bases, heads), key=likeness)


def _named(connection: Connection, project_id: int, side: str, name: str) -> list[Run]:
    own = RUNS.where(runs.c.project_id == project_id)
    if found := fetch_runs(connection, own.where(runs.c.id == name)):
        return found
    for field in ("backend", "hardware", "branch"):
        if found := complete_runs(connection, 1, project_id=project_id, **{field: name}):
            return found[-_MOST_CANDIDATES:]
    latest = own.where(runs.c.state.in_(COMPLETE)).order_by(*NEWEST_FIRST).limit(_MOST_CANDIDATES)
    found = fetch_runs(connection, latest.where(runs.c.revision == name))
    if not found and len(name) >= _SHORTEST_PREFIX:
        found = fetch_runs(connection, latest.where(runs.c.revision.startswith(name, autoescape=True)))
    if not found:
        raise NotFound(f"{side}: no finished run has {name!r} as its id, revision, branch, backend or hardware")
    return found
