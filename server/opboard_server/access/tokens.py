"""Tokens, and the tickets that stand for them in a browser. Only digests are stored."""

import hashlib
import secrets
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from typing import Literal, NotRequired, get_args

from pydantic import ConfigDict, TypeAdapter, with_config
from sqlalchemy import Connection, delete, insert, select, update
from typing_extensions import TypedDict

from opboard.models import Name, Segment
from opboard_server.database import insert_if_absent
from opboard_server.errors import NotFound
from opboard_server.schema import tickets, tokens

Role = Literal["read", "write", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
TicketKind = Literal["session", "link"]
LIFETIMES: dict[TicketKind, timedelta] = {"session": timedelta(days=30), "link": timedelta(hours=24)}


@dataclass(frozen=True)
class Token:
    id: int
    name: str
    role: Role
    project: str | None
    created_at: datetime
    revoked_at: datetime | None


@with_config(ConfigDict(extra="forbid"))
class NewToken(TypedDict):
    name: Name
    role: Role
    project: NotRequired[Segment | None]


NEW_TOKEN = TypeAdapter(NewToken)
_TOKENS = select(*(tokens.c[field.name] for field in fields(Token)))
_VALID = _TOKENS.where(tokens.c.revoked_at.is_(None))


def digest(secret: str) -> str:
    # Secrets are long and random, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def create_token(
    connection: Connection, name: str, role: Role, project: str | None = None, secret: str | None = None
) -> tuple[Token, str]:
    """A token and its secret. A secret that is known already keeps the token that it has, even a revoked one."""
    secret = secret or f"opb_{secrets.token_urlsafe(32)}"
    values = {"name": name, "role": role, "project": project, "created_at": datetime.now(UTC)}
    query = _TOKENS.where(tokens.c.digest == digest(secret))
    if connection.execute(query).first() is None:
        insert_if_absent(connection, tokens, digest=digest(secret), **values)
    return Token(*connection.execute(query).one()), secret


def list_tokens(connection: Connection) -> list[Token]:
    return [Token(*row) for row in connection.execute(_TOKENS.order_by(tokens.c.id))]


def get_token(connection: Connection, id: int) -> Token:
    found = next((token for token in list_tokens(connection) if token.id == id), None)
    if found is None:
        raise NotFound(f"there is no token {id}")
    return found


def revoke_token(connection: Connection, token: Token) -> None:
    """End a token, and with it its sessions and links."""
    still_valid = (tokens.c.id == token.id, tokens.c.revoked_at.is_(None))
    connection.execute(update(tokens).where(*still_valid).values(revoked_at=datetime.now(UTC)))


def find_token(connection: Connection, secret: str) -> Token | None:
    row = connection.execute(_VALID.where(tokens.c.digest == digest(secret))).first()
    return Token(*row) if row else None


def issue_ticket(connection: Connection, token: Token, kind: TicketKind) -> str:
    now = datetime.now(UTC)
    secret = secrets.token_urlsafe(32)
    connection.execute(delete(tickets).where(tickets.c.expires_at < now))
    values = {"digest": digest(secret), "kind": kind, "token_id": token.id, "expires_at": now + LIFETIMES[kind]}
    connection.execute(insert(tickets), values)
    return secret


def find_ticket(connection: Connection, secret: str, kind: TicketKind) -> Token | None:
    current = (tickets.c.digest == digest(secret), tickets.c.kind == kind, tickets.c.expires_at > datetime.now(UTC))
    row = connection.execute(_VALID.join(tickets).where(*current)).first()
    return Token(*row) if row else None


def spend_ticket(connection: Connection, secret: str, kind: TicketKind) -> Token | None:
    """End a ticket. Of several callers, only one gets its token."""
    token = find_ticket(connection, secret, kind)
    spent = connection.execute(delete(tickets).where(tickets.c.digest == digest(secret), tickets.c.kind == kind))
    return token if spent.rowcount else None
