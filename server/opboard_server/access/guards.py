"""Who is calling. An endpoint names the role that it needs in its signature: `Reader`, `Writer` or `Admin`."""

import hmac
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy import Connection

from opboard_server.access.tokens import ROLES, Role, Token, digest, find_ticket, find_token
from opboard_server.errors import Forbidden, Unauthenticated
from opboard_server.http import Store, read_form
from opboard_server.projects.store import Project, get_project
from opboard_server.runs.store import Run, get_run


@dataclass(frozen=True)
class Caller:
    token: Token | None = None  # none: a visitor to a public server
    csrf: str | None = None  # what a browser session must send with every change

    @property
    def name(self) -> str:
        return self.token.name if self.token else "visitor"

    @property
    def only_project(self) -> str | None:
        return self.token.project if self.token else None

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.token.role if self.token else "read") >= ROLES.index(role)

    def may_see(self, project: str | None) -> bool:
        """None stands for all projects."""
        return self.only_project in (None, project)

    def check_project(self, project: str | None) -> None:
        if not self.may_see(project):
            raise Forbidden(f"project: this token is for {self.only_project!r} only")

    def project(self, connection: Connection, name: str) -> Project:
        self.check_project(name)
        return get_project(connection, name)

    def run(self, connection: Connection, run_id: str) -> Run:
        run = get_run(connection, run_id)
        self.check_project(run.project)
        return run


def session_cookie(request: Request) -> str:
    """The cookie's name. Browsers share a host's cookies between its ports, so each server has its own."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"opboard_session_{port}" if port.isascii() and port.isdigit() else "opboard_session"


def csrf_for(cookie: str) -> str:
    return digest(f"csrf {cookie}")


async def check_csrf(request: Request, expected: str) -> None:
    given = request.headers.get("x-csrf-token") or (await read_form(request)).get("csrf", "")
    if not (expected and hmac.compare_digest(given.encode(), expected.encode())):
        raise Forbidden("csrf: this form is out of date, or came from another site; load the page again")


_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False, scheme_name="Token"))]


def _identify(request: Request, database: Store, bearer: _Bearer) -> Caller:
    cookie = request.cookies.get(session_cookie(request))
    with database.read() as connection:
        if bearer:
            if token := find_token(connection, bearer.credentials):
                return Caller(token)
            raise Unauthenticated("Authorization: the token is unknown or revoked")
        if cookie and (token := find_ticket(connection, cookie, "session")):
            return Caller(token, csrf_for(cookie))
    return Caller()


Anyone = Annotated[Caller, Depends(_identify)]


def _needs(role: Role) -> Any:
    async def guard(request: Request, caller: Anyone) -> Caller:
        request.state.caller = caller
        if caller.token is None and not (role == "read" and request.app.state.public):
            raise Unauthenticated("Authorization: a token is needed, as `Bearer TOKEN`")
        if not caller.has_role(role):
            raise Forbidden(f"role: this needs a token with the role {role}")
        if caller.csrf and request.method not in ("GET", "HEAD"):
            await check_csrf(request, caller.csrf)
        return caller

    return Depends(guard)


Reader = Annotated[Caller, _needs("read")]
Writer = Annotated[Caller, _needs("write")]
Admin = Annotated[Caller, _needs("admin")]
