"""`opboard report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from opboard_cli.options import option


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Whatever `opboard import` reads.")],
    # Not OPBOARD_OUTPUT: that names a results file, which a report must never replace.
    output: Annotated[
        Path, option("--output", "Where to write it.", "OPBOARD_REPORT_OUTPUT", metavar="FILE.html")
    ] = Path("report.html"),
) -> None:
    """Write one self-contained HTML file from results files, for someone who has no server."""
    from opboard.destination import Destination
    from opboard.errors import BadInput
    from opboard.importers.job import Import, Settings
    from opboard.importers.sources import find_sources
    from opboard_web.routes.report import report

    with Import(Destination(), Settings()) as job:
        job.read(find_sources(files, output))
        for note in job.notes:
            print(f"opboard: {note}", file=sys.stderr)
        if not job.runs:
            raise BadInput("the files hold no run")
        page = report(job.runs)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, encoding="utf-8")
    print(f"Wrote {output}")
