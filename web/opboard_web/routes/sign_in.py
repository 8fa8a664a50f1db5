"""Signing in, with a token or a link, and out."""

import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from opboard_server.access import tokens
from opboard_server.access.guards import Anyone, Reader, check_csrf, session_cookie
from opboard_server.http import Form, Store
from opboard_web.routes.visit import go_to, own_page, page

router = APIRouter()

# Before there is a session, the form proves where it came from by repeating this cookie.
_FORM_COOKIE = "opboard_form"


def _set_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    lifetime = int(tokens.LIFETIMES["session"].total_seconds())
    response.set_cookie(name, value, lifetime, secure=request.url.scheme == "https", httponly=True, samesite="lax")
    return response


def form(request: Request, next: str, status: int = 200, problem: str | None = None) -> Response:
    held = request.cookies.get(_FORM_COOKIE, "")
    csrf = held if re.fullmatch(r"[0-9a-f]{32}", held) else secrets.token_hex(16)
    response = page(request, "sign_in.html", status, next=own_page(next), csrf=csrf, problem=problem)
    return _set_cookie(request, response, _FORM_COOKIE, csrf)


@router.get("/login")
def sign_in_page(request: Request, caller: Anyone, database: Store, next: str = "/", link: str = "") -> Response:
    if not link:
        return form(request, next)
    with database.write() as connection:
        token = tokens.spend_ticket(connection, link, "link")
        session = token and tokens.issue_ticket(connection, token, "session")
    if session:
        return _set_cookie(request, go_to(own_page(next)), session_cookie(request), session)
    return (
        go_to(own_page(next))
        if caller.token
        else form(request, next, 401, "That link was used already, or is too old.")
    )


async def _own_form(request: Request, fields: Form) -> dict[str, str]:
    await check_csrf(request, request.cookies.get(_FORM_COOKIE, ""))
    return fields


@router.post("/login")
def sign_in(request: Request, database: Store, fields: Annotated[dict[str, str], Depends(_own_form)]) -> Response:
    next = own_page(fields.get("next", "/"))
    with database.write() as connection:
        token = tokens.find_token(connection, fields.get("token", ""))
        session = token and tokens.issue_ticket(connection, token, "session")
    if not session:
        return form(request, next, 401, "That token is unknown or revoked.")
    return _set_cookie(request, go_to(next), session_cookie(request), session)


@router.post("/logout")
def sign_out(request: Request, caller: Reader, database: Store) -> Response:
    with database.write() as connection:
        tokens.spend_ticket(connection, request.cookies.get(session_cookie(request), ""), "session")
    response = go_to("/login")
    response.delete_cookie(session_cookie(request))
    return response
