"""A filter as masks over a project's cells and cases."""

import numpy as np
from numpy.typing import NDArray

from opboard_server.matrix.latest import STANDINGS
from opboard_server.projects.catalog import Catalog
from opboard_web.filter import Filter

Mask = NDArray[np.bool_]


def allowed_cells(cases: Catalog, filter: Filter) -> Mask:
    cells = cases.cells
    if not (filter.has("op") or filter.has("dtype")):
        return np.ones(len(cells), bool)
    ops = {op for op in {op for op, _ in cells} if filter.allows("op", op)}
    dtypes = {dtype for dtype in {dtype for _, dtype in cells} if filter.allows("dtype", dtype)}
    return np.array([op in ops and dtype in dtypes for op, dtype in cells], bool)


def allowed_cases(cases: Catalog, filter: Filter, cells: Mask | None = None) -> Mask:
    """By id, the cases that the filter allows. `cells` takes the place of its operators and dtypes."""
    mask: Mask = (allowed_cells(cases, filter) if cells is None else cells)[cases.cell_of]
    if filter.has("case"):
        names = [cases.keys[id][2] for id in np.flatnonzero(mask).tolist()]
        allowed = {name for name in set(names) if filter.allows("case", name)}
        mask[mask] = [name in allowed for name in names]
    return mask


def allowed_standings(filter: Filter) -> Mask:
    return np.array([filter.allows("status", standing) for standing in STANDINGS])
