"""The projects."""

from collections import Counter

from fastapi import APIRouter, Response

from opboard_server.matrix.latest import columns
from opboard_server.projects.store import list_projects, shown_branch
from opboard_web import formats
from opboard_web.routes.latest import is_stale
from opboard_web.routes.visit import Visit

router = APIRouter()


@router.get("/")
def home(visit: Visit) -> Response:
    projects = []
    with visit.database.read() as connection:
        for project in sorted(list_projects(connection), key=lambda project: project.name.lower()):
            if not visit.caller.may_see(project.name):
                continue
            found = columns(connection, project.id, shown_branch(connection, project))
            counts: Counter[str] = Counter()
            for column in found:
                counts.update(column.counts)
            runs = [run for column in found for run in column.sources]
            projects.append(
                {
                    "name": project.name,
                    "backends": list(dict.fromkeys(column.backend for column in found)),
                    "counts": dict(counts),
                    "last_run": max((run.started_at for run in runs), default=None),
                    "stale": any(map(is_stale, runs)),
                    "unfinished": any(formats.is_partial(run.public()) for run in runs),
                }
            )
    return visit.answer("home.html", {"projects": lambda: projects}, projects=projects, live=not projects)
