"""`opboard bisect`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from opboard.errors import BadInput
from opboard_cli import options
from opboard_cli.commands.run import Imports
from opboard_cli.options import option


def register(app: typer.Typer) -> None:
    app.command()(bisect)


def bisect(
    regression: Annotated[int, typer.Argument(metavar="REGRESSION", help="Its id.")],
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="[SUITE | FILE.py]...", help="Default: those of its run.")
    ] = None,
    server: options.Server = None,
    build: Annotated[str | None, option("--build", "A shell command for each commit.", metavar="COMMAND")] = None,
    good: Annotated[str | None, option("--good", "Default: its last good revision.", metavar="REVISION")] = None,
    bad: Annotated[str | None, option("--bad", "Default: its first bad revision.", metavar="REVISION")] = None,
    imports: Imports = None,
) -> None:
    """Find the commit behind a regression: run its case under `git bisect run`, in this checkout."""
    import glob

    from opboard.client import Client
    from opboard.gate_report import case_name, difference
    from opboard_cli.bisecting.probe import Probe
    from opboard_cli.bisecting.search import search

    with Client(server) as client:
        found = client.request("GET", f"/regressions/{regression}")
        environment = client.run(found["run"])["environment"]
    if found["state"] == "improved":
        raise BadInput(f"{regression} is an improvement, not a regression")
    good = good or found["last_good_revision"]
    if not good:
        raise BadInput("its last good run is gone: give --good")

    arguments = [f"--backend={found['backend'].partition('+')[0]}", *(f"--import={name}" for name in imports or ())]
    if found["op"] is not None:
        arguments += [f"--op={glob.escape(found['op'])}", f"--dtype={found['dtype']}", f"--case={found['case']}"]
    if found["kind"] != "time":
        arguments.append("--no-timing")
    if isinstance(environment.get("threads"), int):
        arguments.append(f"--threads={environment['threads']}")
    arguments += ["--", *(sources or _sources(environment.get("source")))]
    typer.echo(f"{case_name(found)} on {found['backend']}: {difference(found)}")
    probe = Probe(found["kind"], found["measure"], arguments, str(Path.cwd()), build)
    typer.echo(f"\nfirst bad commit: {search(probe, good, bad or found['revision'], _least_ratio(found))}")


def _sources(recorded: Any) -> list[str]:
    """What a server names is run only if it lies in this checkout."""
    names = [str(name) for name in recorded] if isinstance(recorded, list) else []
    if not names or not all(Path(name).resolve().is_relative_to(Path.cwd().resolve()) for name in names):
        raise BadInput("its run names no suite or file of cases inside this folder: give one after the id")
    return names


def _least_ratio(regression: dict[str, Any]) -> float:
    """How much of a regression must show on this machine."""
    if regression["kind"] == "time":
        ratio: float = regression["after"] / regression["before"]
        return min(math.sqrt(max(ratio, 1.1)), 1.5)
    return 1.5 if regression["kind"] == "accuracy" else 1.0
