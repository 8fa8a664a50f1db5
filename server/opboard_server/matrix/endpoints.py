import math
from typing import Annotated, NotRequired

import numpy as np
from fastapi import APIRouter, Query
from typing_extensions import TypedDict

from opboard.dtypes import canonical_dtype
from opboard.models import Measure, Name, Segment
from opboard_server.access.guards import Reader
from opboard_server.http import Json, Page, Paging, Store, paged
from opboard_server.matrix.latest import STANDINGS, Column, Standing, columns
from opboard_server.projects.catalog import Catalog, catalog
from opboard_server.projects.store import shown_branch

router = APIRouter(tags=["matrix"])


class Cell(TypedDict):
    """One op and dtype on one backend and hardware. `status` is the worst of its cases', and `run` gave it."""

    op: str
    dtype: str
    backend: str
    hardware: str
    status: Standing
    counts: dict[Standing, int]
    run: str
    max_ulp_error: NotRequired[Measure]
    budget_used: NotRequired[Measure]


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
        items += _cells(column, cases, rows[: paging.limit - len(items)].tolist())
    heads = [
        {"backend": c.backend, "hardware": c.hardware, "counts": c.counts, "runs": [run.id for run in c.sources]}
        for c in shown
    ]
    return Json({"project": project, "branch": branch, "columns": heads, **paging.page(items, range(start, total))})


def _cells(column: Column, cases: Catalog, rows: list[int]) -> list[Cell]:
    cells = column.cases.cells
    arrays = (cells.numbers, cells.counts, cells.worst, cells.source, cells.ulp, cells.budget)
    items = []
    for number, counts, worst, source, ulp, budget in zip(*(array[rows].tolist() for array in arrays), strict=True):
        op, dtype = cases.cells[number]
        cell: Cell = {
            "op": op,
            "dtype": dtype,
            "backend": column.backend,
            "hardware": column.hardware,
            "status": STANDINGS[worst],
            "counts": {standing: count for standing, count in zip(STANDINGS, counts, strict=True) if count},
            "run": column.runs[source].id,
        }
        if not math.isnan(ulp):
            cell["max_ulp_error"] = ulp
        if not math.isnan(budget):
            cell["budget_used"] = budget
        items.append(cell)
    return items
