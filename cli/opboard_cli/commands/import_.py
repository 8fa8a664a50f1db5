"""`opboard import`."""

from typing import Annotated

import typer

from opboard.errors import BadInput
from opboard_cli import options
from opboard_cli.options import option


def register(app: typer.Typer) -> None:
    app.command("import")(import_files)


def import_files(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders or globs.")],
    backend: Annotated[str | None, option("--backend", "Default: one run for each device in the names.")] = None,
    suite: Annotated[str | None, option("--suite", "Default: the tool that wrote the report.")] = None,
    output: options.Output = None,
    server: options.Server = None,
    project: options.Project = None,
    revision: options.Revision = None,
    branch: options.Branch = None,
    run_id: options.RunId = None,
    hardware: Annotated[str | None, option("--hardware", "The kind of machine that ran the tests.")] = None,
    committed_at: options.CommittedAt = None,
    base_revision: options.BaseRevision = None,
    env: options.Env = None,
    variant: options.Variant = None,
) -> None:
    """Put test reports, benchmark reports and results files on the board."""
    from opboard.importers.job import Import, Settings
    from opboard.importers.sources import find_sources

    destination = options.destination(
        env,
        output=output,
        server=server,
        project=project,
        revision=revision,
        branch=branch,
        run_id=run_id,
        hardware=hardware,
        committed_at=committed_at,
        base_revision=base_revision,
        variant=variant,
    )
    with Import(destination, Settings(backend, suite)) as job:
        job.read(find_sources(files, output))
        if not (output or server):
            raise BadInput("say where the results go, with --server or --output")
        job.deliver()
        for run in job.runs:
            print(run.header.id, dict(run.counts))
