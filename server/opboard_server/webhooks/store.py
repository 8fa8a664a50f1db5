"""A project's webhooks, and what waits to be sent to them."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NotRequired

import httpx
from pydantic import AfterValidator, ConfigDict, StringConstraints, TypeAdapter, with_config
from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select
from typing_extensions import TypedDict

from opboard.models import Segment, dumps
from opboard_server.errors import NotFound
from opboard_server.schema import deliveries, webhooks

Format = Literal["json", "slack"]


def _checked(text: str) -> str:
    try:
        url = httpx.URL(text)
        valid = url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 2**16
    except (httpx.InvalidURL, ValueError):
        valid = False
    if not valid:
        raise ValueError("write it like https://example.org/hook")
    return text


_Url = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000), AfterValidator(_checked)]
_Secret = Annotated[str, StringConstraints(min_length=8, max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$")]


@with_config(ConfigDict(extra="forbid"))
class Settings(TypedDict):
    project: Segment
    url: _Url
    format: NotRequired[Format | None]  # `json`; `slack` sends its `text` alone
    secret: NotRequired[_Secret | None]  # a random one
    board_url: NotRequired[_Url | None]  # where this request reached the server


SETTINGS = TypeAdapter(Settings)


class Webhook(TypedDict):
    """`url` is cut short after its host, since a chat service's path is a password."""

    id: int
    project: str
    url: str
    format: Format
    created_by: str
    created_at: datetime
    waiting: int
    last_delivered_at: datetime | None
    last_error: str | None  # of the newest delivery that was tried


class NewWebhook(Webhook):
    secret: str  # shown this once


def create_webhook(connection: Connection, settings: Settings, who: str, board_url: str) -> NewWebhook:
    secret = settings.get("secret") or secrets.token_urlsafe(32)
    new = insert(webhooks).values(
        project=settings["project"],
        url=settings["url"],
        format=settings.get("format") or "json",
        secret=secret,
        board_url=(settings.get("board_url") or board_url).rstrip("/"),
        created_by=who,
        created_at=datetime.now(UTC),
    )
    return {**get_webhook(connection, connection.execute(new.returning(webhooks.c.id)).scalar_one()), "secret": secret}


def list_webhooks(connection: Connection, project: str | None, after: int | None = None) -> list[Webhook]:
    """None stands for all projects."""
    return _webhooks(connection, webhooks.c.id > (after or 0), *([webhooks.c.project == project] if project else []))


def get_webhook(connection: Connection, id: int) -> Webhook:
    found = _webhooks(connection, webhooks.c.id == id)
    if not found:
        raise NotFound(f"there is no webhook {id}")
    return found[0]


def delete_webhook(connection: Connection, id: int) -> None:
    connection.execute(delete(webhooks).where(webhooks.c.id == id))


def _webhooks(connection: Connection, *conditions: ColumnElement[bool]) -> list[Webhook]:
    own = deliveries.c.webhook_id == webhooks.c.id
    errors = select(deliveries.c.error).where(own, deliveries.c.attempts > 0).order_by(deliveries.c.id.desc())
    query = select(
        *(webhooks.c[name] for name in ("id", "project", "url", "format", "created_by", "created_at")),
        select(func.count(deliveries.c.due_at)).where(own).label("waiting"),
        select(func.max(deliveries.c.delivered_at)).where(own).label("last_delivered_at"),
        errors.limit(1).label("last_error"),
    )
    rows = connection.execute(query.where(*conditions).order_by(webhooks.c.id)).mappings()
    found: list[Any] = [{name: row[name] for name in Webhook.__annotations__} for row in rows]
    for webhook in found:
        url = httpx.URL(webhook["url"])
        webhook["url"] = f"{url.scheme}://{url.netloc.decode()}/{'…' if url.raw_path != b'/' else ''}"
    return found


def enqueue(connection: Connection, which: ColumnElement[bool], message: Callable[[Row[Any]], dict[str, Any]]) -> None:
    """Queue for each of these webhooks the message that is made for it."""
    now = datetime.now(UTC)
    for webhook in connection.execute(select(webhooks).where(which)).all():
        whole = {"id": secrets.token_hex(16), "created_at": now, **message(webhook)}
        body = dumps({"text": whole["text"]} if webhook.format == "slack" else whole)
        row = {"webhook_id": webhook.id, "body": body, "created_at": now, "due_at": now, "attempts": 0}
        connection.execute(insert(deliveries).values(row))
