"""The history of the schema. Each file in `versions/` is one step; `script.py.mako` holds the rules for the next."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection


class UnknownSchema(Exception):
    pass


def config(connection: Connection | None = None) -> Config:
    settings = Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return settings


def current(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Migrate inside the caller's transaction, so that a failure leaves the database as it was."""
    settings = config(connection)
    known = {script.revision for script in ScriptDirectory.from_config(settings).walk_revisions()}
    for named in (current(connection), revision):
        if named not in (None, "head", *known):
            raise UnknownSchema(f"its schema {named!r} is from a later opboard, or from another program")
    command.upgrade(settings, revision)
