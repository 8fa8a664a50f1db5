from dataclasses import asdict

from fastapi import APIRouter

from opboard_server.access import tokens
from opboard_server.access.guards import Admin
from opboard_server.access.tokens import NEW_TOKEN, NewToken, Token
from opboard_server.http import Json, SmallBody, Store, takes
from opboard_server.paging import Page, Paged

router = APIRouter(tags=["tokens"])


class CreatedToken(NewToken):
    id: int
    token: str


@router.get("/tokens", response_model=Page[Token])
def list_tokens(caller: Admin, database: Store, paging: Paged) -> Json:
    """The tokens that this admin manages, without their secrets."""
    with database.read() as connection:
        every = tokens.list_tokens(connection)
    found = [token for token in every if caller.may_see(token.project) and token.id > (paging.after or 0)]
    return Json(paging.page([asdict(token) for token in found], [token.id for token in found]))


@router.post("/tokens", response_model=CreatedToken, openapi_extra=takes(NEW_TOKEN))
def create_token(caller: Admin, database: Store, body: SmallBody) -> Json:
    """Make a token. Its secret is in this answer alone."""
    new = body.parse(NEW_TOKEN)
    caller.check_project(new.get("project"))
    with database.write() as connection:
        token, secret = tokens.create_token(connection, new["name"], new["role"], new.get("project"))
    return Json({**asdict(token), "token": secret})


@router.delete("/tokens/{id}", response_model=Token)
def revoke_token(caller: Admin, database: Store, id: int) -> Json:
    """End a token, and the browser sessions that were opened with it."""
    with database.write() as connection:
        token = tokens.get_token(connection, id)
        caller.check_project(token.project)
        tokens.revoke_token(connection, token)
        token = tokens.get_token(connection, id)
    return Json(asdict(token))
