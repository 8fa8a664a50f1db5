"""`opboard demo`."""

from typing import TYPE_CHECKING, Annotated

import typer

from opboard.errors import BadInput, OpboardError
from opboard_cli.options import option

if TYPE_CHECKING:
    from opboard.destination import Destination
    from opboard_server.serving import Server

_USUAL_PORT = 8000


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    port: Annotated[int | None, option("--port", "Default: 8000, or any free port.", min=0, max=65535)] = None,
    no_browser: Annotated[bool, option("--no-browser", "Only print the link.")] = False,
) -> None:
    """Run the core suite on this machine, and serve the results as the project `demo` until stopped."""
    import os
    import signal
    import tempfile
    import threading
    import webbrowser
    from contextlib import suppress
    from pathlib import Path

    from opboard.destination import Destination
    from opboard_cli.demonstration import EXAMPLE_PROJECT, EXAMPLE_RUNS, PROJECT, core_on, example_runs
    from opboard_cli.watching import watch

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="opboard-demo-") as folder, suppress(KeyboardInterrupt):
        # Results that wait for a real server at this address must not be delivered to this one.
        os.environ["OPBOARD_SPOOL"] = folder
        with _server(f"sqlite:///{folder}/demo.db", port).in_background() as server:
            if admin_token := os.environ.get("OPBOARD_ADMIN_TOKEN", "").strip():
                server.welcome(admin_token)
            destination = Destination(server=server.url, token=server.token("demo"))
            typer.echo(f"opboard is at {server.url}\nRunning the core suite on eager:cpu")
            watch(core_on("eager:cpu", destination), show_failures=False)
            typer.echo(f"Sign in with this link, which is good once: {server.sign_in_link(f'/p/{PROJECT}')}")
            if not no_browser:
                # A browser in the terminal would not return.
                link = server.sign_in_link(f"/p/{PROJECT}")
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            _try_core("inductor:cpu", destination)
            for device in ("cuda", "npu"):
                if _try_core(f"eager:{device}", destination):
                    _try_core(f"inductor:{device}", destination)
            for version, runs in EXAMPLE_RUNS.items():
                typer.echo(f"Running v{version} of a small kernel library {runs} times, as {EXAMPLE_PROJECT}")
                watch(example_runs(version, Path(folder), destination), show_failures=False)
            typer.echo(f"All done. What they made worse is at {server.url}/p/{EXAMPLE_PROJECT}/regressions")
            typer.echo("Ctrl-C stops the server and discards its data.")
            threading.Event().wait()


def _server(database_url: str, port: int | None) -> "Server":
    from opboard_server.serving import Server
    from opboard_web.app import create_app

    app = create_app(database_url)
    try:
        return Server(app, port=_USUAL_PORT if port is None else port)
    except BadInput:
        if port is not None:
            raise
        return Server(app, port=0)


def _try_core(backend: str, destination: "Destination") -> bool:
    from opboard_cli.demonstration import core_on
    from opboard_cli.watching import watch

    try:
        watch(core_on(backend, destination), show_failures=False)
    except OpboardError as reason:
        typer.echo(reason)
        return False
    return True
