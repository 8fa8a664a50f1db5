"""`opboard gate`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from opboard.errors import BadInput
from opboard_cli import options
from opboard_cli.gating import Allow, Base, Gate, Junit, Markdown, is_file
from opboard_cli.options import option


def register(app: typer.Typer) -> None:
    app.command()(gate)


def gate(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or a results file.")],
    base: Base = None,
    server: options.Server = None,
    wait: Annotated[int, option("--wait", "For a run that is still open.", metavar="SECONDS", min=0)] = 0,
    allow: Allow = None,
    markdown: Markdown = None,
    junit: Junit = None,
) -> None:
    """Exit 0 if a run is no worse than its base, 1 if it is, and 2 if that cannot be told."""
    check = Gate(server, base, allow, markdown, junit, wait)
    if is_file(run):
        check.exit_by_file(Path(run))
    if check.base_file:
        raise BadInput(f"--base is a results file, so RUN must be one too, and {run} is not")
    if not server:
        raise BadInput(f"{run} is not a results file; if it is a run's id, say where with --server URL")
    check.exit_by_ids({run: Counter()})
