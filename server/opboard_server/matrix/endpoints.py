from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query
from typing_extensions import TypedDict

from opboard.answers import Cell, Standing
from opboard.dtypes import canonical_dtype
from opboard.models import Name, Segment
from opboard_server.access.guards import Reader
from opboard_server.http import Json, Store
from opboard_server.matrix.details import cell_items
from opboard_server.matrix.latest import columns
from opboard_server.paging import Page, Paging, paged
from opboard_server.projects.catalog import catalog
from opboard_server.projects.store import shown_branch

router = APIRouter(tags=["matrix"])


class ColumnAnswer(TypedDict):
    backend: str
    hardware: str
    counts: dict[Standing, int]
    runs: list[str]


class Matrix(Page[Cell]):
    project: str
    branch: str
    columns: list[ColumnAnswer]


@router.get("/matrix", response_model=Matrix)
def get_matrix(
    caller: Reader,
    database: Store,
    paging: Annotated[Paging, paged(10_000)],
    project: Segment,
    branch: Annotated[Name | None, Query(description="Default: the main branch, else the most recent.")] = None,
    op: Annotated[tuple[Name, ...], Query()] = (),
    dtype: Annotated[tuple[Name, ...], Query()] = (),
    backend: Name | None = None,
    hardware: Name | None = None,
) -> Json:
    """The latest state by operator, dtype, and backend × hardware."""
    with database.read() as connection:
        found = caller.project(connection, project)
        branch = shown_branch(connection, found, branch)
        every = columns(connection, found.id, branch)
        cases = catalog(connection, found.id)
    shown = [c for c in every if backend in (None, c.backend) and hardware in (None, c.hardware)]
    wanted = cases.cells_among(op, list(map(canonical_dtype, dtype)))

    # The cursor is the position of the last cell given, counted through one column after another.
    items: list[Cell] = []
    start = total = 0 if paging.after is None else paging.after + 1
    skip = start
    for column in shown:
        rows = np.flatnonzero(wanted[column.cases.cells.numbers])
        rows, skip = rows[skip:], max(skip - len(rows), 0)
        total += len(rows)
        items += cell_items(column, cases, rows[: paging.limit - len(items)].tolist())
    heads = [
        {"backend": c.backend, "hardware": c.hardware, "counts": c.counts, "runs": [run.id for run in c.sources]}
        for c in shown
    ]
    return Json({"project": project, "branch": branch, "columns": heads, **paging.page(items, range(start, total))})
