from pathlib import Path
from typing import Annotated

import typer

from opboard.errors import BadInput
from opboard_cli.options import option


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    files: Annotated[list[Path], typer.Argument(metavar="FILE.jsonl...", help="Results files.")],
    # Not OPBOARD_OUTPUT: that names a results file, which a report must never replace.
    output: Annotated[
        Path, option("--output", "Where to write it.", "OPBOARD_REPORT_OUTPUT", metavar="FILE.html")
    ] = Path("report.html"),
) -> None:
    """Write one self-contained HTML file from results files, for someone who has no server."""
    from opboard_web.routes.report import report

    if output.resolve() in [file.resolve() for file in files]:
        raise BadInput(f"--output {output} is one of the files to read")
    page = report(files)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, encoding="utf-8")
    print(f"Wrote {output}")
