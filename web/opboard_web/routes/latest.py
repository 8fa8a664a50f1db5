"""A branch's latest state under a filter: what the overview, operator and case pages start from."""

import copy
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np

from opboard_server.database import Connection
from opboard_server.matrix.details import latest_points
from opboard_server.matrix.latest import STANDINGS, Column, columns
from opboard_server.projects.catalog import catalog
from opboard_server.projects.store import Project, branches, main_branch, shown_branch
from opboard_server.runs.store import Run
from opboard_web import formats, links
from opboard_web.filter import DIFFERS, Filter, filter_text
from opboard_web.routes.masks import Mask, allowed_cases, allowed_cells, allowed_standings

KEYS = ("op", "dtype", "case", "status", "backend", "hardware", DIFFERS)
STALE_AFTER = timedelta(days=7)
_BUSY_FOR = timedelta(minutes=3)


def is_stale(run: Run) -> bool:
    return datetime.now(UTC) - run.started_at > STALE_AFTER


def is_busy(run: Run) -> bool:
    """Whether more is likely to come soon."""
    return run.state == "analysing" or datetime.now(UTC) - run.updated_at < _BUSY_FOR


class Latest:
    def __init__(
        self, connection: Connection, project: Project, branch: str | None, filter: Filter, *, ages: bool = True
    ) -> None:
        """A report does not age, so nothing in it is stale."""
        self.connection, self.project = connection, project
        self.is_stale = is_stale if ages else lambda run: False
        self.asked_branch = branch
        self.branch = shown_branch(connection, project, branch)
        self.every_column = columns(connection, project.id, self.branch)
        self.cases = catalog(connection, project.id)
        self._apply(filter)

    def _apply(self, filter: Filter) -> None:
        self.filter = filter
        self.columns = [
            column
            for column in self.every_column
            if filter.allows("backend", column.backend) and filter.allows("hardware", column.hardware)
        ]
        self.cells = allowed_cells(self.cases, filter)

    def unfiltered(self) -> Self:
        whole = copy.copy(self)
        whole._apply(Filter())
        return whole

    @cached_property
    def places(self) -> dict[tuple[str, str], dict[str, Any]]:
        """By backend and hardware: a name that tells it from the others, and the slot that sets its colour."""
        uses = Counter(column.backend for column in self.every_column)
        return {
            (c.backend, c.hardware): {
                "backend": c.backend,
                "hardware": c.hardware,
                "place": c.backend if uses[c.backend] == 1 else f"{c.backend} ({c.hardware})",
                "slot": slot,
            }
            for slot, c in enumerate(self.every_column)
        }

    def place(self, of: Column | Run) -> dict[str, Any]:
        return self.places[of.backend, of.hardware]

    def only(self, of: Column | Run, dtype: str | None = None) -> str:
        """The filter that picks a column."""
        is_unique = self.place(of)["place"] == of.backend
        return filter_text(dtype=dtype, backend=of.backend, hardware=None if is_unique else of.hardware)

    def chosen(self, cells: Mask) -> list[Mask]:
        """For each column, which of its cases in these cells pass the filter."""
        wanted = allowed_cases(self.cases, self.filter, cells)
        if self.filter.differs:
            seen = np.zeros((len(STANDINGS), len(wanted)), bool)
            for column in self.columns:
                seen[column.cases.standing, column.cases.ids] = True
            wanted &= seen.sum(axis=0) > 1
        standings = allowed_standings(self.filter)
        return [wanted[column.cases.ids] & standings[column.cases.standing] for column in self.columns]

    def points(self, chosen: Sequence[Mask]) -> list[dict[str, Any]]:
        return [dict(point) for point in latest_points(self.connection, self.cases, self.columns, chosen)]

    def plottable(self, point: dict[str, Any]) -> dict[str, Any]:
        """With what a figure or a table's row adds to a result."""
        return {
            **point,
            **self.places[point["backend"], point["hardware"]],
            "time_ns": formats.fastest(point),
            "label": f"{point['dtype']} {point['case']}",
            "link": links.case(self.project.name, point, branch=self.asked_branch),
        }

    def context(self) -> dict[str, Any]:
        """What the templates of these pages share."""
        return {
            "project": self.project.name,
            "shown_branch": self.branch,
            "main_branch": main_branch(self.connection, self.project),
            "branches": branches(self.connection, self.project),
            "live": any(is_busy(run) for column in self.every_column for run in column.runs),
        }
