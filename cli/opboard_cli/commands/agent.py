"""`opboard agent`."""

import logging
import os
import shlex
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from opboard.errors import BadInput
from opboard_cli import options
from opboard_cli.commands.run import Imports
from opboard_cli.options import option

_BUILT_IN = ("core", "opinfo", "perf")


def register(app: typer.Typer) -> None:
    app.command()(agent)


def agent(
    server: options.Server = None,
    project: options.Project = None,
    backend: Annotated[
        list[str] | None, option("--backend", "Offer only these. Default: all that can run here.", metavar="B")
    ] = None,
    suite: Annotated[
        list[str] | None, option("--suite", "Allow only these. Default: core, opinfo, perf.", metavar="SUITE|FILE.py")
    ] = None,
    prepare: Annotated[
        str | None, option("--prepare", "Gets this folder to a commit, whose hash is appended.", metavar="COMMAND")
    ] = None,
    name: Annotated[str | None, option("--name", "Default: the host's name.")] = None,
    revision: Annotated[str | None, option("--revision", "What is installed here. Default: from git.")] = None,
    branch: options.Branch = None,
    hardware: options.Hardware = None,
    env: options.Env = None,
    imports: Imports = None,
    timeout: Annotated[float, option("--timeout", "For each case.", metavar="SECONDS", min=0.001)] = 300,
    jobs: Annotated[int | None, option("--jobs", "Child processes for each device, as in `run`.", min=1)] = None,
    lease: Annotated[
        float, option("--lease", "After this much silence, its work is handed on.", metavar="SECONDS", min=1, max=86400)
    ] = 60,
) -> None:
    """Offer this machine's backends to a server, and run the jobs that it hands out."""
    from opboard import provenance
    from opboard_worker.fleet.agent import Settings, run_agent
    from opboard_worker.fleet.checkout import Checkout

    if not server:
        raise BadInput("give the server with --server")
    if prepare and (revision or not provenance.git("rev-parse", "HEAD")):
        raise BadInput("--prepare needs a git checkout as the current folder, and no --revision: git says what it has")
    try:
        checkout = Checkout(shlex.split(prepare or ""), revision, branch)
    except ValueError as error:
        raise BadInput(f"--prepare: {error}") from None
    token = os.environ.get("OPBOARD_TOKEN", "")  # child processes do not inherit it
    project = project or provenance.project_name()
    destination = options.destination(env, server=server, token=token, project=project, hardware=hardware)
    settings = Settings(
        name or socket.gethostname(),
        _sources(suite or list(_BUILT_IN)),
        list(dict.fromkeys(backend or ())),
        destination,
        checkout,
        tuple(imports or ()),
        timeout,
        jobs,
        lease,
    )
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("opboard_worker").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run_agent(settings)


def _sources(given: list[str]) -> dict[str, str]:
    sources: dict[str, str] = {}
    for source in given:
        path = Path(source)
        if source not in _BUILT_IN and not (path.suffix == ".py" and path.is_file()):
            raise BadInput(f"--suite {source}: neither a suite ({', '.join(_BUILT_IN)}) nor a Python file that exists")
        if sources.setdefault(path.stem, source) != source:
            raise BadInput(f"--suite: {sources[path.stem]} and {source} would both be called {path.stem}")
    return sources
