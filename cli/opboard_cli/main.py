"""The entry point: finds the subcommands, and turns an error into one line and exit status 2."""

import gc
import importlib
import pkgutil
import sys

import typer

from opboard.errors import OpboardError
from opboard_cli import commands

_EXTRA_OF_PACKAGE = {
    **dict.fromkeys(("torch", "scipy", "expecttest"), "worker"),
    **dict.fromkeys(("fastapi", "starlette", "uvicorn", "sqlalchemy", "alembic", "jinja2", "plotly"), "server"),
    **dict.fromkeys(("fastapi_offline", "zstandard", "cronsim", "prometheus_client"), "server"),
    "psycopg": "postgres",
    "ray": "ray",
}


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

    @app.callback()
    def opboard() -> None:
        """Is this operator right on that backend, how fast is it, and which change made it worse?"""

    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    gc.set_threshold(100_000)  # imports and results make many objects, and hardly any garbage
    try:
        build_app()(prog_name="opboard")
    except (OpboardError, OSError) as error:
        _give_up(str(error))
    except ModuleNotFoundError as error:
        extra = _EXTRA_OF_PACKAGE.get(error.name or "")
        if extra is None:
            raise
        _give_up(f"this command needs {error.name}: install opboard with its [{extra}] extra")
    finally:
        gc.freeze()  # spares the collection at exit


def _give_up(message: str) -> None:
    print(f"opboard: {message}", file=sys.stderr)
    sys.exit(2)
