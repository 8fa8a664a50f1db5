"""Who has access, and how is this project set up?"""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Response
from pydantic import TypeAdapter

from opboard.models import Name, Segment
from opboard_server.access import tokens
from opboard_server.access.guards import Admin
from opboard_server.http import Form, Store
from opboard_server.projects.store import choose_main_branch, list_projects
from opboard_web import links
from opboard_web.filter import Filter
from opboard_web.routes.latest import Latest
from opboard_web.routes.visit import Visit, checked, go_to

router = APIRouter()

_BRANCH: TypeAdapter[dict[str, str | None]] = TypeAdapter(dict[str, Name | None])


def _tokens_page(visit: Visit, created: dict[str, Any] | None = None) -> Response:
    with visit.database.read() as connection:
        found = [asdict(token) for token in tokens.list_tokens(connection) if visit.caller.may_see(token.project)]
        projects = [project.name for project in list_projects(connection) if visit.caller.may_see(project.name)]
    return visit.answer("tokens.html", {"tokens": lambda: found}, tokens=found, projects=projects, created=created)


@router.get("/settings")
def tokens_page(caller: Admin, visit: Visit) -> Response:
    return _tokens_page(visit)


@router.post("/settings")
def create_token(caller: Admin, visit: Visit, fields: Form) -> Response:
    new = checked(tokens.NEW_TOKEN, {name: fields.get(name) for name in ("name", "role", "project")})
    caller.check_project(new.get("project"))
    with visit.database.write() as connection:
        token, secret = tokens.create_token(connection, **new)
    return _tokens_page(visit, {"name": token.name, "secret": secret})


@router.post("/settings/tokens/{id}/revoke")
def revoke_token(caller: Admin, database: Store, id: int) -> Response:
    with database.write() as connection:
        token = tokens.get_token(connection, id)
        caller.check_project(token.project)
        tokens.revoke_token(connection, token)
    return go_to("/settings")


@router.get("/p/{project}/settings")
def project_settings(visit: Visit, project: Segment) -> Response:
    with visit.database.read() as connection:
        latest = Latest(connection, visit.caller.project(connection, project), None, Filter())
        places = list(latest.places.values())
        return visit.answer(
            "settings.html",
            {"backends": lambda: places},
            **{**latest.context(), "live": False},
            chosen_branch=latest.project.chosen_main_branch,
            places=places,
            is_public=visit.request.app.state.public,
        )


@router.post("/p/{project}/settings/branch")
def set_main_branch(caller: Admin, database: Store, project: Segment, fields: Form) -> Response:
    branch = checked(_BRANCH, {"branch": fields.get("branch")})["branch"]
    with database.write() as connection:
        choose_main_branch(connection, caller.project(connection, project), branch)
    return go_to(links.project(project, "settings"))
