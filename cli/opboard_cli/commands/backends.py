"""`opboard backends`."""

from typing import Annotated

import typer

from opboard_cli.commands.run import Imports
from opboard_cli.options import option

_SHOWN = ("torch", "cuda", "hip", "torch_npu", "cann", "triton", "compiler", "paddle", "paddle_lite", "onnxruntime")


def register(app: typer.Typer) -> None:
    app.command()(backends)


def backends(imports: Imports = None, as_json: Annotated[bool, option("--json", "One object a line.")] = False) -> None:
    """List what this machine can run, and why not the rest."""
    from dataclasses import asdict

    from opboard.models import dumps
    from opboard_worker.execution.availability import availability

    rows = sorted(availability(imports or ()), key=lambda row: row.missing is not None)
    width = max(len(row.backend) for row in rows)
    for row in rows:
        if as_json:
            typer.echo(dumps({**asdict(row), "available": row.missing is None}))
        elif row.missing is None:
            versions = ", ".join(f"{name} {value}" for name, value in row.versions.items() if name in _SHOWN)
            typer.echo(f"{row.backend:{width}}  yes  {row.hardware}; {versions}")
        else:
            typer.echo(f"{row.backend:{width}}  no   {row.missing}")
