"""Projects and their branches."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select, update

from opboard_server.database import insert_if_absent
from opboard_server.errors import NotFound
from opboard_server.schema import projects, runs, streams

_USUAL_MAIN_BRANCHES = ("main", "master")
_RUNS_A_BRANCH = 40


@dataclass(frozen=True)
class Project:
    id: int
    name: str
    chosen_main_branch: str | None


_PROJECTS = select(projects.c.id, projects.c.name, projects.c.main_branch)


def get_project(connection: Connection, name: str) -> Project:
    row = connection.execute(_PROJECTS.where(projects.c.name == name)).first()
    if row is None:
        raise NotFound(f"project: there is no {name!r}; a project is created by its first run")
    return Project(*row)


def ensure_project(connection: Connection, name: str) -> Project:
    try:
        return get_project(connection, name)
    except NotFound:
        insert_if_absent(connection, projects, name=name, created_at=datetime.now(UTC))
        return get_project(connection, name)


def list_projects(connection: Connection) -> list[Project]:
    return [Project(*row) for row in connection.execute(_PROJECTS.order_by(projects.c.id))]


def choose_main_branch(connection: Connection, project: Project, branch: str | None) -> None:
    connection.execute(update(projects).where(projects.c.id == project.id).values(main_branch=branch))


def branches(connection: Connection, project: Project, most: int = 50) -> list[str]:
    """The branches of recent runs, the one with the latest commit first, and the main one in any event."""
    own = select(runs.c.stream_id, runs.c.committed_at).where(runs.c.project_id == project.id)
    recent = own.order_by(runs.c.committed_at.desc()).limit(most * _RUNS_A_BRANCH).subquery()
    query = select(streams.c.branch).join_from(recent, streams, streams.c.id == recent.c.stream_id)
    query = query.group_by(streams.c.branch).order_by(func.max(recent.c.committed_at).desc(), streams.c.branch)
    found, main = list(connection.scalars(query.limit(most))), main_branch(connection, project)
    return found if main is None or main in found else [*found, main]


def main_branch(connection: Connection, project: Project) -> str | None:
    """The branch whose history counts. None while no run is on `main` or `master`, and no other was chosen."""
    latest = select(func.max(runs.c.committed_at)).where(runs.c.stream_id == streams.c.id).scalar_subquery()
    usual = (streams.c.project_id == project.id, streams.c.branch.in_(_USUAL_MAIN_BRANCHES), latest.is_not(None))
    query = select(streams.c.branch).where(*usual).order_by(latest.desc(), streams.c.branch).limit(1)
    return project.chosen_main_branch or connection.scalar(query)


def shown_branch(connection: Connection, project: Project, asked: str | None = None) -> str:
    """The branch that a view shows: the one asked for, else the main one, else the most recent."""
    return asked or main_branch(connection, project) or next(iter(branches(connection, project, most=1)), "main")
