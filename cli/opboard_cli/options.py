"""Options that several subcommands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from opboard.destination import Destination


def option(flag: str, help: str, variable: str | None = None, **settings: Any) -> Any:
    """An option that its `OPBOARD_*` variable also sets. The variable is named after the flag, unless given."""
    variable = variable or "OPBOARD_" + flag.removeprefix("--").replace("-", "_").upper()
    return typer.Option(flag, envvar=variable, help=help, **settings)


Output = Annotated[Path | None, option("--output", "Write a results file.", metavar="FILE.jsonl")]
Server = Annotated[str | None, option("--server", "The server; its token comes from OPBOARD_TOKEN.", metavar="URL")]
Project = Annotated[str | None, option("--project", "Default: the repository's name.")]
Revision = Annotated[str | None, option("--revision", "Default: from git or the CI system.")]
Branch = Annotated[str | None, option("--branch", "Default: from git or the CI system.")]
RunId = Annotated[str | None, option("--run-id", "Default: a new UUID. With several backends, each adds its name.")]
Hardware = Annotated[str | None, option("--hardware", "The kind of machine. Default: the device's model.")]
CommittedAt = Annotated[str | None, option("--committed-at", "ISO 8601. Default: from git.", metavar="TIME")]
BaseRevision = Annotated[str | None, option("--base-revision", "Default: the merge base with the main branch.")]
Env = Annotated[list[str] | None, option("--env", "Record a fact about the environment.", metavar="KEY=VALUE")]
Variant = Annotated[str | None, option("--variant", "Report as BACKEND+NAME, a series of its own.", metavar="NAME")]
DatabaseUrl = Annotated[str, option("--database", "sqlite:///FILE or postgresql://USER@HOST/NAME.", metavar="URL")]
DEFAULT_DATABASE = "sqlite:///opboard.db"


def destination(env: list[str] | None = None, **fields: Any) -> "Destination":
    """The destination that the options above describe."""
    from opboard.destination import Destination, parse_environment

    return Destination(environment=parse_environment(env or []), **fields)
