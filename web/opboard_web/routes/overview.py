"""How is each backend doing, and what broke?"""

from collections import defaultdict
from typing import Any

import numpy as np
from fastapi import APIRouter, Response

from opboard.models import FAILURES, Segment
from opboard_server.errors import NotFound
from opboard_server.matrix.latest import STANDINGS, Column
from opboard_server.regressions.store import count_causes, list_causes
from opboard_server.regressions.where import Where
from opboard_server.runs.store import Run, complete_runs
from opboard_web import formats
from opboard_web.routes.grid import Colour, Grid, Order
from opboard_web.routes.latest import KEYS, Latest
from opboard_web.routes.visit import Visit, page

router = APIRouter()

_TREND_RUNS = 20
_JUDGED = [STANDINGS.index(status) for status in ("pass", *FAILURES)]


@router.get("/p/{project}")
def overview(
    visit: Visit, project: Segment, colour: Colour = "status", against: str = "", sort: Order = "worst"
) -> Response:
    filter = visit.filter(*KEYS)
    with visit.database.read() as connection:
        try:
            found = visit.caller.project(connection, project)
        except NotFound:
            if visit.format:
                raise
            return page(visit.request, "no_project.html", 404, name=project, live=True)
        latest = Latest(connection, found, visit.branch, filter)
        named = (column for column in latest.every_column if latest.place(column)["place"] == against)
        base = next(named, next(iter(latest.every_column), None))
        grid = Grid(latest, latest.cells, colour, base, sort)
        backends = [] if visit.q else summaries(latest)  # a filtered page does not show them
        unresolved = Where(found.id, latest.branch)
        return visit.answer(
            "overview.html",
            {"matrix": grid.items, "backends": lambda: map(_for_download, summaries(latest))},
            **latest.context(),
            backends=backends,
            stale=_stale_runs(latest),
            places=[place["place"] for place in latest.places.values()],
            against=base and latest.place(base)["place"],
            causes=list_causes(connection, unresolved, max(len(backends) * 2 // 3 + 1, 2)),
            open_causes=count_causes(connection, unresolved),
            colour=colour,
            sort=sort,
            grid=grid,
            shown=visit.rows or grid.rows_at_first,
        )


def summaries(latest: Latest) -> list[dict[str, Any]]:
    """Each backend as a whole, whatever the filter."""
    history = defaultdict(list)
    for run in complete_runs(latest.connection, _TREND_RUNS, project_id=latest.project.id, branch=latest.branch):
        history[run.stream_id].append(run)

    def ops(numbers: Any) -> set[str]:
        return {latest.cases.cells[number][0] for number in numbers.tolist()}

    cells = [column.cases.cells for column in latest.every_column]
    known = len(ops(np.unique(np.concatenate([np.empty(0, int), *(own.numbers for own in cells)]))))
    return [
        {
            **latest.place(column),
            **_state(latest, column, history),
            "filter": latest.only(column),
            "operators": len(ops(own.numbers[own.counts[:, _JUDGED].any(axis=1)])),
            "known_operators": known,
        }
        for column, own in zip(latest.every_column, cells, strict=True)
    ]


def _state(latest: Latest, column: Column, history: dict[int, list[Run]]) -> dict[str, Any]:
    sources, counts = column.sources, column.counts
    widest = max(sources, key=lambda run: (run.stream_id in history, sum(run.counts.values())))
    return {
        "counts": counts,
        "total": sum(counts.values()),
        "failing": formats.failing(counts),
        "unfinished": any(formats.is_partial(run.public()) for run in sources),
        "trend": [run.counts["pass"] / max(sum(run.counts.values()), 1) for run in history.get(widest.stream_id, ())],
        "run": sources[-1].public(),
        "stale": any(map(latest.is_stale, sources)),
    }


def _stale_runs(latest: Latest) -> list[dict[str, Any]]:
    """The last of each backend and suite."""
    stale = (run for column in latest.every_column for run in column.sources if latest.is_stale(run))
    return [run.public() for run in {(run.backend, run.hardware, run.suite): run for run in stale}.values()]


def _for_download(backend: dict[str, Any]) -> dict[str, Any]:
    run = backend["run"]
    kept = {name: backend[name] for name in ("backend", "hardware", "operators", "total")}
    last = {"run": run["id"], "revision": run["revision"], "started_at": run["started_at"]}
    return {**kept, **backend["counts"], **last, "stale": backend["stale"], "unfinished": backend["unfinished"]}
