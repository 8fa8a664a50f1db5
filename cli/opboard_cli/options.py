"""Options that several subcommands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from opboard.destination import Destination


def option(flag: str, help: str, variable: str | None = None, **settings: Any) -> Any:
    """An option that its `OPBOARD_*` variable also sets. The variable is named after the flag, unless given."""
    variable = variable or "OPBOARD_" + flag.removeprefix("--").replace("-", "_").upper()
    return typer.Option(flag, envvar=variable, help=help, **settings)


Server = Annotated[str | None, option("--server", "The server; its token comes from OPBOARD_TOKEN.", metavar="URL")]
Project = Annotated[str | None, option("--project", "Default: the repository's name.")]
Branch = Annotated[str | None, option("--branch", "Default: from git or the CI system.")]
Hardware = Annotated[str | None, option("--hardware", "The kind of machine. Default: the device's model, if known.")]
Env = Annotated[list[str] | None, option("--env", "Record a fact about the environment.", metavar="KEY=VALUE")]
DatabaseUrl = Annotated[str, option("--database", "sqlite:///FILE or postgresql://USER@HOST/NAME.", metavar="URL")]
DEFAULT_DATABASE = "sqlite:///opboard.db"

_DESTINATION = {
    "output": Annotated[Path | None, option("--output", "Write a results file.", metavar="FILE.jsonl")],
    "server": Server,
    "project": Project,
    "revision": Annotated[str | None, option("--revision", "Default: from git or the CI system.")],
    "branch": Branch,
    "run_id": Annotated[str | None, option("--run-id", "Default: a UUID. With several backends, each adds its name.")],
    "hardware": Hardware,
    "committed_at": Annotated[str | None, option("--committed-at", "ISO 8601. Default: from git.", metavar="TIME")],
    "base_revision": Annotated[str | None, option("--base-revision", "Default: the merge base with the main branch.")],
    "env": Env,
    "variant": Annotated[str | None, option("--variant", "Report as BACKEND+NAME, a separate series.", metavar="NAME")],
}


def destination(env: list[str] | None = None, **fields: Any) -> "Destination":
    """The destination that the options above describe."""
    from opboard.destination import Destination, parse_environment

    return Destination(environment=parse_environment(env or []), **fields)


def with_destination(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads options from a signature: there, put the destination's in place of the first parameter."""

    @functools.wraps(command)
    def spelled_out(**given: Any) -> None:
        command(destination(**{name: given.pop(name) for name in _DESTINATION}), **given)

    _, *parameters = inspect.signature(command).parameters.values()
    for name, annotation in _DESTINATION.items():
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    spelled_out.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spelled_out.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spelled_out
