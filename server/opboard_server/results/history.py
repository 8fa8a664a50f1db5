"""A case's results over time."""

from collections.abc import Iterable
from typing import Any, cast

from sqlalchemy import ColumnElement, Connection, exists, func

from opboard.analysis.history import CaseKey
from opboard.answers import Point
from opboard_server.errors import NotFound
from opboard_server.paging import Page, Paging
from opboard_server.projects.catalog import Catalog, catalog
from opboard_server.results.chunks import BLOCK
from opboard_server.results.store import Fields, named, read_fields
from opboard_server.runs.store import Run, latest_keys, matching, runs_after
from opboard_server.schema import chunks, runs


def case_id(connection: Connection, project_id: int, key: CaseKey) -> int:
    found = catalog(connection, project_id).ids.get(key)
    if found is None:
        raise NotFound(f"case: this project has no {key[2]!r} of op {key[0]!r} in dtype {key[1]!r}")
    return found


def points(connection: Connection, project_id: int, id: int, among: Iterable[Run]) -> list[Point]:
    """The case's result in each of these runs that has one."""
    by_key = {run.key: run for run in among}
    cases = catalog(connection, project_id)
    found = read_fields(connection, by_key.keys(), [id])
    return [point(run, cases, id, found[key][id]) for key, run in by_key.items() if found[key]]


def point(run: Run, cases: Catalog, id: int, fields: Fields) -> Point:
    place = {"run": run.id, "backend": run.backend, "hardware": run.hardware, "branch": run.branch}
    when = {"revision": run.revision, "committed_at": run.committed_at, "started_at": run.started_at}
    return cast(Point, {**named(cases, id, fields), **place, **when})


def _may_have(id: int) -> ColumnElement[bool]:
    """Passes over the runs of other suites, and those from before the case was added, without unpacking them."""
    has_block = exists().where(chunks.c.run_key == runs.c.key, chunks.c.block == id // BLOCK)
    return (func.coalesce(runs.c.highest_case, id) >= id) & has_block


def history_page(
    connection: Connection, project_id: int, id: int, paging: Paging, depth: int | None, **where: Any
) -> Page[Point]:
    """The points that follow the run named by the cursor, in all runs or in each stream's last `depth`."""
    recent = [runs.c.key.in_(latest_keys(connection, depth, project_id=project_id, **where))] if depth else []
    chosen = (runs.c.project_id == project_id, *matching(**where), *recent, _may_have(id))
    found: list[Point] = []
    keys: dict[str, int] = {}
    after = paging.after
    while len(found) <= paging.limit and (more := runs_after(connection, after, max(paging.limit + 1, 50), *chosen)):
        found += points(connection, project_id, id, more)
        keys |= {run.id: run.key for run in more}
        after = more[-1].key
    return paging.page(found, [keys[point["run"]] for point in found])
