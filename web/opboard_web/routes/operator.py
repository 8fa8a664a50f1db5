"""Where is this operator wrong or slow?"""

import math
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Query, Response

from opboard.models import Name, Segment
from opboard_server.errors import NotFound
from opboard_server.matrix.latest import WORST_FIRST
from opboard_server.results.trends import Step, trends
from opboard_server.runs.store import latest_runs
from opboard_web import figures, formats, links, series
from opboard_web.filter import filter_text
from opboard_web.routes.grid import Grid
from opboard_web.routes.latest import KEYS, Latest
from opboard_web.routes.regressions import marks
from opboard_web.routes.visit import Visit

router = APIRouter()

Measure = Literal["budget_used", "max_ulp_error", "max_rel_error", "max_abs_error"]
Depth = Annotated[int, Query(ge=1, le=1000)]  # runs of history in each stream
_ROWS = 50


@router.get("/p/{project}/ops/{op:path}")
def operator(visit: Visit, project: Segment, op: Name, error: Measure | None = None, runs: Depth = 20) -> Response:
    filter = visit.filter("case", *(key for key in KEYS if key != "case"))
    with visit.database.read() as connection:
        latest = Latest(connection, visit.caller.project(connection, project), visit.branch, filter)
        of_op = latest.cases.cells_among([op], [])
        if not of_op.any():
            raise NotFound(f"op: no run of {project} has had {op!r}")
        chosen = latest.chosen(of_op & latest.cells)
        results = sorted(latest.points(chosen), key=_worst_first)
        points = [latest.plottable(result) for result in results]
        measure = error or series.usual_measure(points)

        held = (column.cases.ids[mask] for column, mask in zip(latest.columns, chosen, strict=True))
        ids = np.unique(np.concatenate([np.empty(0, int), *held])).tolist()
        places = {(column.backend, column.hardware) for column in latest.columns}
        window = latest_runs(connection, runs, project_id=latest.project.id, branch=latest.branch)
        window = [run for run in window if (run.backend, run.hardware) in places]
        regressed = marks(connection, latest.project, latest.branch, ids)
        lines = [
            [{**_step(latest, op, step, measure), "regressions": regressed[step.run.id]} for step in line]
            for line in trends(connection, window, ids, measure)
        ]

        slots = {point["slot"] for point in points}
        shown = [place for place in latest.places.values() if place["slot"] in slots]
        agreement = series.agreement(points)
        return visit.answer(
            "operator.html",
            {"results": lambda: results, "agreement": lambda: _pairs(latest, agreement)},
            **latest.context(),
            op=op,
            grid=Grid(latest.unfiltered(), of_op),
            points=points,
            places=shown,
            measure=measure,
            depth=runs,
            has_history=any(len(line) > 1 for line in lines),
            has_more_history=any(len(line) == runs for line in lines),
            agreement=agreement,
            shown=visit.rows or _ROWS,
            plots={
                "errors": figures.errors_by_dtype(points, measure),
                "times": figures.times_by_size(points),
                "error_history": figures.history(lines, measure),
                "time_history": figures.history(lines, "time_ns"),
            },
        )


def _worst_first(result: dict[str, Any]) -> tuple[Any, ...]:
    budget = result.get("budget_used", 0)
    return WORST_FIRST.index(result["status"]), -math.inf if math.isnan(budget) else -budget, result["case"]


def _step(latest: Latest, op: str, step: Step, measure: str) -> dict[str, Any]:
    run = step.run
    return {
        **latest.place(run),
        "run": run.id,
        "revision": run.revision,
        "committed_at": run.committed_at,
        "started_at": run.started_at,
        "label": f"{formats.revision(run.revision)}: {step.cases - step.not_passing} of {step.cases} pass",
        "link": links.run(run.id, q=filter_text(op=op)),
        measure: None if math.isnan(step.error) else step.error,
        "time_ns": None if math.isnan(step.time_ns) else step.time_ns,
    }


def _pairs(latest: Latest, agreement: dict[tuple[int, int], list[int]]) -> list[dict[str, Any]]:
    names = [place["place"] for place in latest.places.values()]
    return [
        {"one": names[one], "other": names[other], "same_bits": same, "compared": compared}
        for (one, other), (same, compared) in sorted(agreement.items())
        if one < other
    ]
