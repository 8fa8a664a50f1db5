from fastapi import APIRouter, Request

from opboard.models import Segment
from opboard_server.access.guards import Admin
from opboard_server.http import Json, PathId, SmallBody, Store, takes
from opboard_server.paging import Page, Paged
from opboard_server.webhooks import messages, store
from opboard_server.webhooks.store import SETTINGS, NewWebhook, Webhook

router = APIRouter(tags=["webhooks"])


@router.post("/webhooks", response_model=NewWebhook, openapi_extra=takes(SETTINGS))
def create_webhook(caller: Admin, database: Store, body: SmallBody, request: Request) -> Json:
    """Have each new cause on a project's main branch posted to a URL. Only this answer shows the secret."""
    settings = body.parse(SETTINGS)
    caller.check_project(settings["project"])
    with database.write() as connection:
        return Json(store.create_webhook(connection, settings, caller.name, str(request.base_url)))


@router.get("/webhooks", response_model=Page[Webhook])
def list_webhooks(caller: Admin, database: Store, paging: Paged, project: Segment | None = None) -> Json:
    project = project or caller.only_project
    caller.check_project(project)
    with database.read() as connection:
        found = store.list_webhooks(connection, project, paging.after)
    return Json(paging.page(found, [webhook["id"] for webhook in found]))


@router.post("/webhooks/{id}/ping", response_model=Webhook)
def ping_webhook(caller: Admin, database: Store, id: PathId) -> Json:
    """Queue a test message."""
    with database.write() as connection:
        caller.check_project(store.get_webhook(connection, id)["project"])
        messages.ping(connection, id)
        return Json(store.get_webhook(connection, id))


@router.delete("/webhooks/{id}", response_model=Webhook)
def delete_webhook(caller: Admin, database: Store, id: PathId) -> Json:
    """What still waits for it is dropped."""
    with database.write() as connection:
        webhook = store.get_webhook(connection, id)
        caller.check_project(webhook["project"])
        store.delete_webhook(connection, id)
    return Json(webhook)
