"""`opboard backup` and `opboard restore`."""

from pathlib import Path
from typing import Annotated

import typer

from opboard_cli.options import DEFAULT_DATABASE, DatabaseUrl

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup: one SQLite file, whatever the database.")]


def register(app: typer.Typer) -> None:
    app.command()(backup)
    app.command()(restore)


def backup(file: File, database: DatabaseUrl = DEFAULT_DATABASE) -> None:
    """Copy the server's database to a new file. The server may keep running."""
    from opboard_server.backup import back_up

    typer.echo(f"Runs backed up to {file}: {back_up(database, file):,}")


def restore(file: File, database: DatabaseUrl = DEFAULT_DATABASE) -> None:
    """Fill an empty SQLite or PostgreSQL database from a backup, or from a server's SQLite file."""
    from opboard_server import backup

    typer.echo(f"Runs restored from {file}: {backup.restore(file, database):,}")
