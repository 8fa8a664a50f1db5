"""`opboard import`."""

import sys
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from opboard.errors import BadInput
from opboard_cli import options
from opboard_cli.options import option

if TYPE_CHECKING:
    from opboard.destination import Destination


def register(app: typer.Typer) -> None:
    app.command("import")(options.with_destination(import_files))


def import_files(
    destination: "Destination",
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders or globs.")],
    backend: Annotated[str | None, option("--backend", "Default: one run for each device in the names.")] = None,
    suite: Annotated[str | None, option("--suite", "Default: the tool that wrote the report.")] = None,
    engine: Annotated[str, option("--engine", "Without --backend, runs are called ENGINE:DEVICE.")] = "imported",
    pattern: Annotated[
        list[str] | None,
        option("--pattern", "Finds named groups in a test's name: op, dtype, device, backend, case.", metavar="REGEX"),
    ] = None,
    shard: Annotated[str | None, option("--shard", "These files are one part of the run.", metavar="I/N")] = None,
    dry_run: Annotated[bool, option("--dry-run", "Show where each test would go, and store nothing.")] = False,
) -> None:
    """Put test reports, benchmark reports and results files on the board."""
    from opboard.importers.job import Import, Settings, shard_of_run
    from opboard.importers.naming import compile_pattern
    from opboard.importers.placing import Placer
    from opboard.importers.sources import find_sources
    from opboard.importers.summary import mapping, summary

    output, server = destination.output, destination.server
    placer = Placer(backend, engine, [compile_pattern(each) for each in pattern or ()])
    with Import(destination, Settings(placer, suite, shard_of_run(shard, destination.run_id, backend))) as job:
        job.read(find_sources(files, output))
        for note in job.notes:
            print(f"opboard: {note}", file=sys.stderr)
        if not (dry_run or output or server):
            raise BadInput("say where the results go with --server or --output, or look at them with --dry-run")
        if not dry_run:
            job.deliver()
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        for run in job.runs:
            for line in chain(mapping(run) if dry_run else (), summary(run)):
                print(line)
        if server and not dry_run and (problems := list(job.disagreements())):
            raise BadInput("; ".join(problems) + ". Give a new --run-id.")
