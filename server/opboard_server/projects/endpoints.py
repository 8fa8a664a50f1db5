from fastapi import APIRouter

from opboard.answers import Project
from opboard_server.access.guards import Reader
from opboard_server.http import Json, Store
from opboard_server.paging import Page, Paged
from opboard_server.projects import store

router = APIRouter(tags=["projects"])


@router.get("/projects", response_model=Page[Project])
def list_projects(caller: Reader, database: Store, paging: Paged) -> Json:
    """The projects that this token may read."""
    with database.read() as connection:
        found = [p for p in store.list_projects(connection) if caller.may_see(p.name) and p.id > (paging.after or 0)]
        items = [{"name": p.name, "main_branch": store.main_branch(connection, p)} for p in found[: paging.limit]]
    return Json(paging.page(items, [project.id for project in found]))
