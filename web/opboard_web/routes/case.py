"""What exactly went wrong, and since when?"""

from typing import Any

from fastapi import APIRouter, Response

from opboard.dtypes import canonical_dtype
from opboard.models import CaseName, Name, Segment
from opboard_server.errors import NotFound
from opboard_server.matrix.latest import WORST_FIRST
from opboard_server.results import history
from opboard_server.runs.store import get_run, latest_runs
from opboard_web import figures, formats, links, series
from opboard_web.filter import Filter
from opboard_web.routes.latest import Latest, is_stale
from opboard_web.routes.operator import Depth, Measure
from opboard_web.routes.regressions import marks
from opboard_web.routes.visit import Visit

router = APIRouter()


@router.get("/p/{project}/case")
def case_page(
    visit: Visit,
    project: Segment,
    op: Name,
    dtype: Name,
    case: CaseName,
    backend: Name | None = None,
    hardware: Name | None = None,
    run: Segment | None = None,
    error: Measure | None = None,
    runs: Depth = 100,
) -> Response:
    """The case's result in `run`; else its latest on that backend and hardware; else its worst."""
    key = op, canonical_dtype(dtype), case
    filter = visit.filter("backend", "hardware", "status")
    with visit.database.read() as connection:
        found = visit.caller.project(connection, project)
        id = history.case_id(connection, found.id, key)
        asked = visit.caller.run(connection, run) if run else None
        if asked and asked.project_id != found.id:
            raise NotFound(f"run: {run!r} is not a run of {project}")
        latest = Latest(connection, found, asked.branch if asked else visit.branch, Filter())
        others = [latest.plottable(p) for p in latest.points([column.cases.ids == id for column in latest.columns])]
        if asked:
            held = history.points(connection, found.id, id, [asked])
            result: dict[str, Any] = dict(
                held[0] if held else history.point(asked, latest.cases, id, {"status": "missing"})
            )
        else:
            named = [p for p in others if backend in (None, p["backend"]) and hardware in (None, p["hardware"])]
            if not named:
                raise NotFound(f"case: the latest runs on {backend or 'any backend'} of {latest.branch} lack {case!r}")
            result = min(named, key=lambda point: WORST_FIRST.index(point["status"]))
        source = asked or get_run(connection, result["run"])

        place = {"branch": source.branch, "backend": source.backend, "hardware": source.hardware}
        window = latest_runs(connection, runs, project_id=found.id, **place)
        past = history.points(connection, found.id, id, window)
        regressed = marks(connection, found, source.branch, [id])
        line = [
            {
                **latest.plottable(dict(point)),
                "label": f"{formats.revision(point['revision'])}: {point['status']}",
                "link": links.case(project, point, run=point["run"]),
                "regressions": regressed[point["run"]],
            }
            for point in past
        ]
        measure = error or series.usual_measure(line)
        return visit.answer(
            "case.html",
            {"history": lambda: past},
            **latest.context(),
            result=result,
            run=source.public(),
            stale={run.id for column in latest.columns for run in column.runs if is_stale(run)},
            is_latest=any(point["run"] == source.id for point in others),
            others=[point for point in others if filter.allows_row(point, "backend", "hardware", "status")],
            stretches=series.stretches(line),
            depth=runs,
            has_more_history=len(window) >= runs,
            measure=measure,
            plots={"errors": figures.history([line], measure), "times": figures.history([line], "time_ns")},
        )
