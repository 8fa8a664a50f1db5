"""`opboard repro`."""

import sys
import warnings
from contextlib import closing, redirect_stdout
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from opboard.errors import OpboardError
from opboard_cli.commands import run
from opboard_cli.options import option

if TYPE_CHECKING:
    from opboard.models import Result
    from opboard_worker.execution.messages import Setup

# Not OPBOARD_OUTPUT, which names a results file that a script must not overwrite.
Script = Annotated[Path | None, option("--output", "Default: stdout.", "OPBOARD_REPRO_OUTPUT", metavar="FILE.py")]
_MOST_TRIES = 5  # of failing cases, where one cannot be written as a script


def register(app: typer.Typer) -> None:
    app.command()(repro)


def repro(
    sources: run.Sources = None,
    backend: Annotated[str, option("--backend", "Where it fails.", metavar="ENGINE:DEVICE")] = "eager:cpu",
    op: run.Ops = None,
    dtype: run.Dtypes = None,
    case: run.Cases = None,
    timeout: Annotated[float, option("--timeout", "For each case and each script.", metavar="SECONDS", min=0.1)] = 300,
    imports: run.Imports = None,
    output: Script = None,
) -> None:
    """Shrink the first selected case that fails, and write a script that shows the fault with torch alone."""
    from opboard.destination import Destination
    from opboard.models import FAILURES
    from opboard_worker.execution.messages import Setup
    from opboard_worker.execution.runs import Request, execute

    setup = Setup(tuple(sources or ["core"]), (backend,), timing=False, imports=tuple(imports or ()))
    request = Request(setup, run.selection(op, dtype, case), timeout=timeout, jobs=1)
    problem = OpboardError(f"none of the selected cases fails on {backend}, so there is nothing to reproduce")
    with closing(execute(request, Destination())) as events:
        failures = (result for _, result in events if result and result["status"] in FAILURES)
        for failure in islice(failures, _MOST_TRIES):
            try:
                script = _script(setup, failure, timeout)
                break
            except OpboardError as error:
                problem = error
        else:
            raise problem
    if output:
        output.write_text(script, encoding="utf-8")
    else:
        typer.echo(script, nl=False)


def _script(setup: "Setup", failure: "Result", timeout: float) -> str:
    import torch

    from opboard_worker.backends.registry import import_vendors, open_backend
    from opboard_worker.cases.catalogue import Catalogue
    from opboard_worker.cases.definition import CaseKey
    from opboard_worker.repro.reproduce import reproduce

    key = CaseKey(failure["op"], failure["dtype"], failure["case"])
    typer.echo(f"Shrinking {key}", err=True)
    torch.set_num_threads(setup.threads)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        import_vendors(setup.imports)
        return reproduce(
            Catalogue(setup.sources)[key], open_backend(setup.backends[0]), failure, timeout, setup.imports
        )
