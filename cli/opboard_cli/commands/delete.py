"""`opboard delete`."""

from typing import Annotated
from urllib.parse import quote

import typer

from opboard_cli import options
from opboard_cli.options import option


def register(app: typer.Typer) -> None:
    app.command()(delete)


def delete(
    project: Annotated[str, option("--project", "Whose runs to delete.")],
    ids: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help="Only the runs with these ids.")] = None,
    branch: Annotated[str | None, option("--branch", "Only the runs on this branch.")] = None,
    backend: Annotated[str | None, option("--backend", "Only the runs on this backend.")] = None,
    hardware: Annotated[str | None, option("--hardware", "Only the runs on this hardware.")] = None,
    suite: Annotated[str | None, option("--suite", "Only the runs of this suite.")] = None,
    revision: Annotated[str | None, option("--revision", "Only the runs at this revision.")] = None,
    state: Annotated[str | None, option("--state", "Only the runs that are open, finished or abandoned.")] = None,
    before: Annotated[str | None, option("--before", "Only the runs that started earlier.", metavar="TIME")] = None,
    force: Annotated[bool, option("--force", "Also the runs that regressions refer to.")] = False,
    yes: Annotated[bool, option("--yes", "Delete them. Without it, they are only counted.")] = False,
    server: options.Server = None,
) -> None:
    """Delete the runs that match every filter. It needs an admin's token."""
    from opboard.client import Client
    from opboard.models import dumps

    where = {"ids": ids, "branch": branch, "backend": backend, "hardware": hardware, "suite": suite}
    where |= {"revision": revision, "state": state, "before": before}
    body = {**{name: value for name, value in where.items() if value is not None}, "force": force, "dry_run": not yes}
    with Client(server) as client:
        answer = client.request("POST", f"/projects/{quote(project, safe='')}/delete-runs", body=dumps(body))
    typer.echo(f"Runs {'deleted' if yes else 'that --yes would delete'}: {answer['deleted']:,}")
    if answer["kept"]:
        typer.echo(f"Runs kept, as regressions refer to them: {answer['kept']:,}. --force deletes those too.")
