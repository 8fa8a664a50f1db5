import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from opboard.errors import BadInput
from opboard_cli.options import DEFAULT_DATABASE, DatabaseUrl, option

if TYPE_CHECKING:
    from sqlalchemy import Connection


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Create, list and revoke tokens, in the server's database.", no_args_is_help=True)
    group.command()(create)
    group.command("list")(list_)
    group.command()(revoke)
    app.add_typer(group, name="token")


@contextmanager
def _opened(url: str) -> Iterator["Connection"]:
    from opboard_server.database import Database

    with closing(Database(url)) as database, database.write() as connection:
        yield connection


def create(
    name: Annotated[str, option("--name", "Who or what will use it; triage is recorded under it.")] = "unnamed",
    role: Annotated[str, option("--role", "read, write or admin.")] = "write",
    project: Annotated[str | None, option("--project", "Tie it to one project.")] = None,
    database: DatabaseUrl = DEFAULT_DATABASE,
) -> None:
    """Print a new token. It cannot be shown again."""
    from pydantic import ValidationError

    from opboard.models import explain
    from opboard_server.access.tokens import NEW_TOKEN, create_token

    try:
        new = NEW_TOKEN.validate_python({"name": name, "role": role, "project": project})
    except ValidationError as error:
        raise BadInput(f"--{explain(error)}") from None
    with _opened(database) as connection:
        token, secret = create_token(connection, **new)
        place = connection.engine.url.set(query={})
    print(f"Token {token.id} in {place}: {token.role}, {token.project or 'all projects'}", file=sys.stderr)
    print(secret)


def list_(database: DatabaseUrl = DEFAULT_DATABASE) -> None:
    """List the tokens, without their secrets."""
    from opboard_server.access.tokens import list_tokens

    with _opened(database) as connection:
        tokens = list_tokens(connection)
    rows = [("ID", "NAME", "ROLE", "PROJECT", "CREATED", "STATE")]
    for token in tokens:
        state = f"revoked {token.revoked_at:%Y-%m-%d}" if token.revoked_at else "valid"
        rows.append(
            (str(token.id), token.name, token.role, token.project or "*", f"{token.created_at:%Y-%m-%d}", state)
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def revoke(
    which: Annotated[str, typer.Argument(metavar="TOKEN", help="Its id, its name, or the token itself.")],
    database: DatabaseUrl = DEFAULT_DATABASE,
) -> None:
    """End a token, and the browser sessions that were opened with it."""
    from opboard_server.access.tokens import find_token, list_tokens, revoke_token

    with _opened(database) as connection:
        tokens = list_tokens(connection)
        found = [token for token in tokens if str(token.id) == which]
        found = found or [token for token in tokens if token.name == which and not token.revoked_at]
        if len(found) > 1:
            raise BadInput(f"{len(found)} tokens have that name: give one id of {', '.join(str(t.id) for t in found)}")
        token = found[0] if found else find_token(connection, which)
        if token is None:
            raise BadInput("no valid token has that id, name or secret: see `opboard token list`")
        revoke_token(connection, token)
    print(f"Revoked token {token.id}, {token.name}")
