"""What the matrix's arrays stand for, as plain data."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from opboard.answers import Cell, Point
from opboard_server.matrix.latest import MISSING, PASS, STANDINGS, Column
from opboard_server.projects.catalog import Catalog
from opboard_server.results.history import point
from opboard_server.results.store import read_fields


def cell_items(column: Column, cases: Catalog, rows: list[int]) -> list[Cell]:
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


def latest_points(
    connection: Connection, cases: Catalog, columns: Sequence[Column], chosen: Sequence[NDArray[np.bool_]]
) -> list[Point]:
    """The whole results behind each column's chosen cases. A missing one has the status `missing`."""
    places = [
        (column.runs[source], id, standing)
        for column, mask in zip(columns, chosen, strict=True)
        for id, source, standing in zip(
            *(array[mask].tolist() for array in (column.cases.ids, column.cases.source, column.cases.standing)),
            strict=True,
        )
    ]
    found = read_fields(connection, {run.key for run, _, _ in places}, (id for _, id, _ in places))
    return [
        point(run, cases, id, {"status": "missing"} if standing == MISSING else found[run.key][id])
        for run, id, standing in places
    ]


def time_ratios(column: Column, base: Column, cells: int) -> NDArray[np.float64]:
    """By cell, the geometric mean of time over the base's, for the cases that pass in both on the same inputs."""
    ours, theirs = column.cases, base.cases
    _, here, there = np.intersect1d(ours.ids, theirs.ids, assume_unique=True, return_indices=True)
    logs = np.log(ours.time[here].astype(np.float64) / theirs.time[there])
    inputs, other_inputs = ours.inputs[here], theirs.inputs[there]
    usable = (ours.standing[here] == PASS) & (theirs.standing[there] == PASS) & np.isfinite(logs)
    usable &= (inputs == other_inputs) | (inputs == 0) | (other_inputs == 0)
    cell = ours.cell[here][usable]
    with np.errstate(invalid="ignore"):
        ratios: NDArray[np.float64] = np.exp(np.bincount(cell, logs[usable], cells) / np.bincount(cell, None, cells))
    return ratios
