"""The matrix as rows of cells, ready to draw.

A filter chooses rows and columns, but never a cell's cases: `status:pass` cannot turn a red cell green.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from opboard.answers import Cell
from opboard.models import FAILURES
from opboard.wording import counted
from opboard_server.matrix.details import cell_items, time_ratios
from opboard_server.matrix.latest import MISSING, STANDINGS, Column
from opboard_web import formats, links
from opboard_web.routes.latest import Latest
from opboard_web.routes.masks import Mask

Colour = Literal["status", "accuracy", "speed"]
Order = Literal["worst", "name"]

_FAILING = [STANDINGS.index(status) for status in FAILURES]
_BUDGET_STEPS = (0, 0.03, 0.1, 0.3, 0.6)
_RATIO_STEPS = (1 / 3, 1 / 1.25, 1.25, 3)
_CELLS_AT_FIRST = 1200  # what a browser draws between two keystrokes


class Square(NamedTuple):
    look: str
    text: str
    label: str
    query: str


class Row(NamedTuple):
    op: str
    link: str
    failing: int
    groups: list[list[Square | None]]  # for each column, and in it each dtype


@dataclass
class Grid:
    latest: Latest
    cells: Mask
    colour: Colour = "status"
    against: Column | None = None
    order: Order = "worst"

    def __post_init__(self) -> None:
        latest, names = self.latest, self.latest.cases.cells
        size = len(names)
        matched, present = np.zeros(size, bool), np.zeros(size, bool)
        failing, missing, extreme = np.zeros(size, int), np.zeros(size, int), np.zeros(size)
        is_speed = self.colour == "speed" and self.against is not None
        self._ratios = [time_ratios(c, self.against, size) for c in latest.columns] if is_speed and self.against else []
        for number, (column, chosen) in enumerate(zip(latest.columns, latest.chosen(self.cells), strict=True)):
            summary = column.cases.cells
            matched[column.cases.cell[chosen]] = present[summary.numbers] = True
            failing[summary.numbers] += summary.counts[:, _FAILING].sum(axis=1)
            missing[summary.numbers] += summary.counts[:, MISSING]
            if self._ratios:
                extreme = np.fmax(extreme, self._ratios[number])
            elif self.colour == "accuracy":
                extreme[summary.numbers] = np.fmax(extreme[summary.numbers], summary.budget)

        ops = {names[number][0] for number in np.flatnonzero(matched).tolist()}
        self._numbers = {names[n]: n for n in np.flatnonzero(present & self.cells).tolist() if names[n][0] in ops}
        shown = np.zeros(size, bool)
        shown[list(self._numbers.values())] = True
        self._held = [np.flatnonzero(shown[column.cases.cells.numbers]) for column in latest.columns]
        # Each column has only its own dtypes, or one run of many would push the other backends off the screen.
        self.dtypes = [
            sorted({names[number][1] for number in column.cases.cells.numbers[held].tolist()}, key=formats.dtype_order)
            for column, held in zip(latest.columns, self._held, strict=True)
        ]
        self.width = sum(map(len, self.dtypes))
        self._failing, lacking, worst = dict.fromkeys(ops, 0), dict.fromkeys(ops, 0), dict.fromkeys(ops, 0.0)
        for number in np.flatnonzero((failing > 0) | (missing > 0) | (extreme > 0)).tolist():
            if names[number] in self._numbers:
                op = names[number][0]
                self._failing[op] += int(failing[number])
                lacking[op] += int(missing[number])
                worst[op] = max(worst[op], float(extreme[number]))
        self.ops = sorted(ops, key=lambda op: (op.lower().lstrip("_"), op))
        if self.order == "worst":
            self.ops.sort(key=lambda op: (-worst[op], -self._failing[op], -lacking[op]))

    @property
    def rows_at_first(self) -> int:
        return min(max(_CELLS_AT_FIRST // max(self.width, 1), 20), 100)

    @property
    def heads(self) -> list[dict[str, Any]]:
        return [
            {**self.latest.place(column), "dtypes": dtypes, "is_base": bool(self._ratios) and column is self.against}
            for column, dtypes in zip(self.latest.columns, self.dtypes, strict=True)
        ]

    def rows(self, most: int | None = None) -> list[Row]:
        ops = self.ops[:most]
        squares = [self._squares(position, ops) for position in range(len(self.latest.columns))]
        name = self.latest.project.name
        return [
            Row(op, links.operator(name, op), self._failing[op], groups)
            for op, *groups in zip(ops, *squares, strict=True)
        ]

    def items(self) -> Iterator[Cell]:
        for column, held in zip(self.latest.columns, self._held, strict=True):
            yield from cell_items(column, self.latest.cases, held.tolist())

    def _squares(self, position: int, ops: list[str]) -> list[list[Square | None]]:
        latest = self.latest
        column, dtypes = latest.columns[position], self.dtypes[position]
        numbers = [[self._numbers.get((op, dtype), -1) for dtype in dtypes] for op in ops]
        held = np.flatnonzero(np.isin(column.cases.cells.numbers, numbers))
        items = cell_items(column, latest.cases, held.tolist())
        cells = dict(zip(column.cases.cells.numbers[held].tolist(), items, strict=True))
        stale = np.zeros(len(self.cells), bool)
        stale[column.cases.cell[np.array([latest.is_stale(run) for run in column.runs])[column.cases.source]]] = True
        queries = {d: links.query(q=latest.only(column, d), branch=latest.asked_branch) for d in dtypes}
        place = latest.place(column)["place"]

        def square(number: int, cell: Cell) -> Square:
            look, text, remark = self._paint(cell, float(self._ratios[position][number]) if self._ratios else math.nan)
            label = f"{cell['op']} {cell['dtype']} on {place}: {counted(cell['counts'])}{remark}"
            if stale[number]:
                look, label = f"{look} stale", f"{label}; stale"
            return Square(look, text, label, queries[cell["dtype"]])

        return [[square(number, cells[number]) if number in cells else None for number in row] for row in numbers]

    def _paint(self, cell: Cell, ratio: float) -> tuple[str, str, str]:
        """A cell's class, its text, and a remark for its label. What is wrong looks wrong under every colouring."""
        status = cell["status"]
        if "pass" not in cell["counts"] or status not in ("pass", "skip", "unsupported"):
            return status, "", ""
        if self.colour == "status" or (self.colour == "accuracy" and status != "pass" and cell.get("budget_used") == 0):
            return "pass" if status == "pass" else "partly", "", ""
        if self.colour == "accuracy" and "budget_used" in cell:
            budget = cell["budget_used"]
            ulp = f", {formats.number(cell['max_ulp_error'])} ULP" if "max_ulp_error" in cell else ""
            text = "" if budget == 0 else f"{budget * 100:.0f}" if budget >= 0.01 else "<1"
            return (
                f"a{bisect_left(_BUDGET_STEPS, budget)}",
                text,
                f"; {formats.share(budget)} of the allowed error{ulp}",
            )
        if math.isnan(ratio):
            return "unmeasured", "", "; not measured"
        text = f"{ratio:.2f}"[1:] if ratio < 0.995 else f"{ratio:.1f}" if ratio < 9.95 else f"{min(ratio, 999):.0f}"
        return f"t{bisect_left(_RATIO_STEPS, ratio)}", text, f"; {formats.number(ratio)}× the time"
