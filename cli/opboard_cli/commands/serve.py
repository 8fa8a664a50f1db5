import os
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Literal

import typer

from opboard_cli.options import DEFAULT_DATABASE, DatabaseUrl, option


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    database: DatabaseUrl = DEFAULT_DATABASE,
    host: Annotated[str, option("--host", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, option("--port", "0 takes any free port.", min=0, max=65535)] = 8000,
    public: Annotated[bool, option("--public", "Let anyone read, without a token.")] = False,
    abandon_after: Annotated[
        float, option("--abandon-after", "Give up on a silent run after this long.", metavar="HOURS", min=0, max=1e5)
    ] = 6,
    log_level: Annotated[Literal["info", "warning"], option("--log-level", "info logs every request.")] = "warning",
) -> None:
    """Serve the API and the dashboard. OPBOARD_ADMIN_TOKEN gives the server its first admin token."""
    # The matrices are small, and BLAS's idle threads would spin on the cores that requests need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from opboard_server.monitoring.logs import log_as_json
    from opboard_server.serving import Server
    from opboard_web.app import create_app

    log_as_json(log_level)
    server = Server(create_app(database, public=public, abandon_after=timedelta(hours=abandon_after)), host, port)
    welcome = server.welcome(os.environ.get("OPBOARD_ADMIN_TOKEN", "").strip() or None)
    print(f"opboard is at {server.url}", *welcome, sep="\n", flush=True)
    with suppress(KeyboardInterrupt):
        server.run()
