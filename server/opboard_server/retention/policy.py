"""A project may have its runs deleted at a certain age. By default they are kept for good."""

import logging
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from sqlalchemy import Connection, select, update
from typing_extensions import TypedDict

from opboard_server.database import Database
from opboard_server.periodic import Periodic
from opboard_server.projects.store import Project, list_projects, main_branch
from opboard_server.retention.deletion import delete_runs
from opboard_server.runs.store import complete_runs
from opboard_server.schema import projects, runs

log = logging.getLogger(__name__)


@with_config(ConfigDict(extra="forbid"))
class Retention(TypedDict):
    days: Annotated[int, Field(ge=1, le=36_500)] | None


RETENTION = TypeAdapter(Retention)


def retention_days(connection: Connection, project: Project) -> int | None:
    days: int | None = connection.scalar(select(projects.c.retention_days).where(projects.c.id == project.id))
    return days


def set_retention(connection: Connection, project: Project, days: int | None) -> None:
    connection.execute(update(projects).where(projects.c.id == project.id).values(retention_days=days))


class Pruner(Periodic):
    pause_s = 600

    def work(self) -> None:
        apply_retention(self.database)


def apply_retention(database: Database) -> None:
    """Age counts from a run's last upload, so that old history may be imported."""
    with database.read() as connection:
        ages = {project: retention_days(connection, project) for project in list_projects(connection)}
    for project, days in ages.items():
        if days is None:
            continue
        with database.read() as connection:
            bases = complete_runs(connection, 1, project_id=project.id, branch=main_branch(connection, project))
        is_old = runs.c.updated_at < datetime.now(UTC) - timedelta(days=days)
        is_spare = (runs.c.state != "analysing") & runs.c.key.not_in([run.key for run in bases])
        if deleted := delete_runs(database, project.id, is_old, is_spare)["deleted"]:
            log.warning("retention deleted %d runs of %r older than %d days", deleted, project.name, days)
