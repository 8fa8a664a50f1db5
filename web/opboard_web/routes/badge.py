"""A README badge for one backend."""

from fastapi import APIRouter, Response

from opboard.models import Name, Segment
from opboard_server.matrix.latest import columns
from opboard_server.projects.store import shown_branch
from opboard_web import formats
from opboard_web.rendering import render
from opboard_web.routes.latest import is_stale
from opboard_web.routes.visit import Visit

router = APIRouter()

_GREEN, _RED, _AMBER, _GREY = "#1a7f55", "#c62b3c", "#9a6700", "#6b7280"


@router.get("/p/{project}/badge.svg")
def badge(visit: Visit, project: Segment, backend: Name, hardware: Name | None = None) -> Response:
    with visit.database.read() as connection:
        found = visit.caller.project(connection, project)
        every = columns(connection, found.id, shown_branch(connection, found, visit.branch))
    own = [column for column in every if column.backend == backend and hardware in (None, column.hardware)]
    total = sum(sum(column.counts.values()) for column in own)
    passing = sum(column.counts["pass"] for column in own)
    failing = sum(formats.failing(column.counts) for column in own)
    sources = [run for column in own for run in column.sources]
    if not total:
        text, colour = "no data", _GREY
    elif failing:
        text, colour = f"{failing:,} failing", _RED
    elif any(map(is_stale, sources)):
        text, colour = "stale", _GREY
    elif any(formats.is_partial(run.public()) for run in sources):
        text, colour = "unfinished", _GREY
    else:
        text, colour = f"{formats.rate(passing, total)} pass", _GREEN if passing == total else _AMBER
    return Response(
        render("badge.svg", label=f"{backend} ({hardware})" if hardware else backend, text=text, colour=colour),
        media_type="image/svg+xml",
    )
