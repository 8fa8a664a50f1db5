"""`opboard export`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, TextIO

import typer

from opboard.errors import BadInput
from opboard_cli import options
from opboard_cli.options import option


def register(app: typer.Typer) -> None:
    app.command("export")(export)


def export(
    runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help="Default: the project's runs.")] = None,
    server: options.Server = None,
    output: Annotated[Path | None, option("--output", "Default: standard output.", metavar="FILE")] = None,
    format: Annotated[Literal["jsonl", "csv"] | None, option("--format", "Default: by the file's name.")] = None,
    project: options.Project = None,
    branch: Annotated[str | None, option("--branch", "Only this branch's runs.")] = None,
    backend: Annotated[str | None, option("--backend", "Only this backend's runs.")] = None,
    revision: Annotated[str | None, option("--revision", "Only this revision's runs.")] = None,
) -> None:
    """Write runs and their results as JSON Lines or CSV, which `opboard import` reads."""
    from opboard import provenance
    from opboard.client import Client
    from opboard.export import exported, write_json_lines
    from opboard.importers.csv_file import write_csv

    is_csv = format == "csv" if format else output is not None and output.suffix.lower() == ".csv"
    with Client(server) as client:
        if runs:
            chosen = [client.run(run_id) for run_id in dict.fromkeys(runs)]
        else:
            project = project or provenance.project_name()
            chosen = list(client.runs(project, branch=branch, backend=backend, revision=revision))[::-1]
        if not chosen:
            raise BadInput(f"the project {project!r} has no such run")
        with _whole_or_not_at_all(output) as file:
            (write_csv if is_csv else write_json_lines)(exported(client, chosen), file)


@contextmanager
def _whole_or_not_at_all(path: Path | None) -> Iterator[TextIO]:
    if path is None or (path.exists() and not path.is_file()):
        with open(path or sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=bool(path)) as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
