"""`opboard run`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from opboard.errors import BadInput
from opboard_cli import gating, options
from opboard_cli.options import option

if TYPE_CHECKING:
    from opboard.destination import Destination
    from opboard.models import Selection

Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SUITE | FILE.py]...", help="core (the default), opinfo, perf, or files of cases."),
]
Ops = Annotated[list[str] | None, option("--op", "Only these operators.", metavar="GLOB")]
Dtypes = Annotated[list[str] | None, option("--dtype", "Only these dtypes.", metavar="D")]
Cases = Annotated[list[str] | None, option("--case", "Only the cases of this name.", metavar="NAME")]
Imports = Annotated[
    list[str] | None, option("--import", "A package that registers a device or a compiler.", metavar="MODULE")
]


def register(app: typer.Typer) -> None:
    app.command()(options.with_destination(run))


def run(
    destination: "Destination",
    sources: Sources = None,
    backend: Annotated[list[str] | None, option("--backend", "Default: eager:cpu.", metavar="ENGINE:DEVICE")] = None,
    op: Ops = None,
    dtype: Dtypes = None,
    case: Cases = None,
    no_timing: Annotated[bool, option("--no-timing", "Judge the cases, but do not time them.")] = False,
    timeout: Annotated[float, option("--timeout", "For each case, compiling included.", metavar="SECONDS")] = 300,
    shard: Annotated[str | None, option("--shard", "Run part I, from 1, of N.", metavar="I/N")] = None,
    against: Annotated[
        str | None, option("--against", "Compare with this backend, not the truth.", metavar="B")
    ] = None,
    jobs: Annotated[int | None, option("--jobs", "Child processes. Default: one a core, up to 8.", min=1)] = None,
    threads: Annotated[int, option("--threads", "CPU threads in each child process.", min=1)] = 1,
    imports: Imports = None,
    resume: Annotated[bool, option("--resume", "Keep what --output or the server has of this run.")] = False,
    ray: Annotated[str | None, option("--ray", "Spread the cases over a Ray cluster.", metavar="ADDRESS")] = None,
    gate: Annotated[bool, option("--gate", "Exit as `opboard gate` would for the run.")] = False,
    base: gating.Base = None,
    allow: gating.Allow = None,
    markdown: gating.Markdown = None,
    junit: gating.Junit = None,
) -> None:
    """Run cases on backends, judge and time them, and report the results."""
    from opboard.client import run_path
    from opboard.selection import parse_shard
    from opboard_cli.watching import watch
    from opboard_worker.execution.messages import Setup
    from opboard_worker.execution.runs import Request, execute

    output, server = destination.output, destination.server
    if not timeout > 0:
        raise BadInput(f"--timeout {timeout:g}: it must be above 0")
    if resume and not (output or server):
        raise BadInput("--resume needs the --output or --server that the interrupted run had")
    if not gate and (base or allow or markdown or junit):
        raise BadInput("--base, --allow, --markdown and --junit go with --gate")
    check = gating.Gate(server, base, allow, markdown, junit) if gate else None
    output = check.output_for_run(output) if check else output
    destination = replace(destination, output=output)
    backends = tuple(dict.fromkeys(backend or ["eager:cpu"]))
    setup = Setup(tuple(sources or ["core"]), backends, against, not no_timing, threads, tuple(imports or ()))
    request = Request(setup, selection(op, dtype, case), parse_shard(shard), timeout, jobs, resume, ray)
    runs = watch(execute(request, destination))
    for watched in runs if server else ():
        typer.echo(f"{watched.header.info['backend']}: {(server or '').rstrip('/')}{run_path(watched.header.id)}")
    if check:
        check.exit_after_run({watched.header.id: watched.counts for watched in runs}, output)
    raise typer.Exit(1 if any(watched.failed for watched in runs) else 0)


def selection(op: list[str] | None, dtype: list[str] | None, case: list[str] | None) -> "Selection":
    from opboard.dtypes import canonical_dtype

    chosen: Selection = {}
    if op:
        chosen["op"] = op
    if dtype:
        chosen["dtype"] = [canonical_dtype(name) for name in dtype]
    if case:
        chosen["case"] = case
    return chosen
