"""Who has access, and how is this project set up?"""

from dataclasses import asdict
from typing import Any, Literal

from fastapi import APIRouter, Response
from pydantic import TypeAdapter

from opboard.models import Name, Segment
from opboard_server.access import tokens
from opboard_server.access.guards import Admin
from opboard_server.http import Form, PathId, Store
from opboard_server.projects.store import choose_main_branch, list_projects
from opboard_server.retention.policy import RETENTION, retention_days, set_retention
from opboard_server.webhooks import messages
from opboard_server.webhooks import store as webhooks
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


def _project_page(visit: Visit, project: str, secret: str | None = None) -> Response:
    with visit.database.read() as connection:
        latest = Latest(connection, visit.caller.project(connection, project), None, Filter())
        hooks = webhooks.list_webhooks(connection, project) if visit.caller.has_role("admin") else []
        return visit.answer(
            "settings.html",
            {"webhooks": lambda: hooks},
            **latest.context(),
            chosen_branch=latest.project.chosen_main_branch,
            places=list(latest.places.values()),
            is_public=visit.request.app.state.public,
            webhooks=hooks,
            secret=secret,
            retention_days=retention_days(connection, latest.project),
        )


@router.get("/p/{project}/settings")
def project_page(visit: Visit, project: Segment) -> Response:
    return _project_page(visit, project)


@router.post("/p/{project}/settings")
def create_webhook(caller: Admin, visit: Visit, project: Segment, fields: Form) -> Response:
    settings = checked(
        webhooks.SETTINGS, {"project": project, "url": fields.get("url"), "format": fields.get("format")}
    )
    with visit.database.write() as connection:
        caller.project(connection, project)
        created = webhooks.create_webhook(connection, settings, caller.name, str(visit.request.base_url))
    return _project_page(visit, project, created["secret"])


@router.post("/p/{project}/settings/webhooks/{id}/{action}")
def change_webhook(
    caller: Admin, database: Store, project: Segment, id: PathId, action: Literal["ping", "delete"]
) -> Response:
    with database.write() as connection:
        caller.check_project(webhooks.get_webhook(connection, id)["project"])
        (messages.ping if action == "ping" else webhooks.delete_webhook)(connection, id)
    return go_to(links.project(project, "settings"))


@router.post("/p/{project}/settings/retention")
def change_retention(caller: Admin, database: Store, project: Segment, fields: Form) -> Response:
    days = checked(RETENTION, {"days": fields.get("days")})["days"]
    with database.write() as connection:
        set_retention(connection, caller.project(connection, project), days)
    return go_to(links.project(project, "settings"))


@router.post("/p/{project}/settings/branch")
def set_main_branch(caller: Admin, database: Store, project: Segment, fields: Form) -> Response:
    branch = checked(_BRANCH, {"branch": fields.get("branch")})["branch"]
    with database.write() as connection:
        choose_main_branch(connection, caller.project(connection, project), branch)
    return go_to(links.project(project, "settings"))
