"""Finding runs."""

from dataclasses import dataclass, fields
from datetime import datetime
from itertools import starmap
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, any_, func, select, tuple_, update

from opboard import answers
from opboard.answers import RunState
from opboard.models import Selection, Status
from opboard_server.errors import Invalid, NotFound
from opboard_server.schema import projects, runs, streams

COMPLETE: tuple[RunState, ...] = ("analysing", "finished")


@dataclass(slots=True)
class Run:
    id: str
    project: str
    backend: str
    hardware: str
    revision: str
    branch: str
    suite: str | None
    selection: Selection | None
    shards: int
    finished_shards: list[int]
    base_revision: str | None
    committed_at: datetime
    started_at: datetime
    updated_at: datetime
    finished_at: datetime | None
    state: RunState
    planned: int | None
    counts: dict[Status, int]
    environment: dict[str, Any]
    key: int  # what other tables refer to
    project_id: int
    stream_id: int
    batches: int
    timed: bool | None

    @property
    def order(self) -> tuple[datetime, datetime, str]:
        """A run's place in a series. Arrival has no part in it."""
        return self.committed_at, self.started_at, self.id

    @property
    def is_complete(self) -> bool:
        return self.state in COMPLETE

    def public(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in answers.Run.__annotations__}


_COLUMNS = {**streams.c, **runs.c, "project": projects.c.name}
RUNS = select(*(_COLUMNS[field.name] for field in fields(Run))).select_from(
    runs.join(streams).join(projects, projects.c.id == runs.c.project_id)
)
_ORDER = (runs.c.committed_at, runs.c.started_at, runs.c.id)
NEWEST_FIRST = tuple(column.desc() for column in _ORDER)


def fetch_runs(connection: Connection, query: Select[Any]) -> list[Run]:
    """The answer to a narrowed `RUNS`."""
    return list(starmap(Run, connection.execute(query).all()))


def get_run(connection: Connection, run_id: str) -> Run:
    found = fetch_runs(connection, RUNS.where(runs.c.id == run_id))
    if not found:
        raise NotFound(f"there is no run {run_id!r}")
    return found[0]


def lock_run(connection: Connection, run_id: str) -> Run:
    """The run, which no other writer can change until this transaction ends."""
    connection.execute(select(runs.c.key).where(runs.c.id == run_id).with_for_update(key_share=True))
    return get_run(connection, run_id)


def update_run(connection: Connection, run: Run, **values: Any) -> None:
    connection.execute(update(runs).where(runs.c.key == run.key).values(**values))


def matching(**values: str | int | None) -> list[ColumnElement[bool]]:
    """Conditions on the columns of runs and streams, for the values that are given."""
    return [
        (streams.c[name] if name in streams.c else runs.c[name]) == value
        for name, value in values.items()
        if value is not None
    ]


def list_runs(connection: Connection, project_id: int, most: int, before: int | None, **where: Any) -> list[Run]:
    """A project's runs, the last to arrive first."""
    query = RUNS.where(runs.c.project_id == project_id, *matching(**where))
    if before is not None:
        query = query.where(runs.c.key < before)
    return fetch_runs(connection, query.order_by(runs.c.key.desc()).limit(most))


def latest_runs(connection: Connection, most: int, *conditions: ColumnElement[bool], **stream: Any) -> list[Run]:
    """The last `most` runs that meet `conditions` in each stream with these values, all in series order."""
    keys = latest_keys(connection, most, *conditions, **stream)
    return sorted(fetch_runs(connection, RUNS.where(runs.c.key.in_(keys))), key=lambda run: run.order)


def latest_keys(connection: Connection, most: int, *conditions: ColumnElement[bool], **stream: Any) -> Select[Any]:
    """The query for the keys of `latest_runs`. Its cost does not grow with history."""
    each, chosen = streams.alias(), runs.alias()
    last = select(runs.c.key).where(runs.c.stream_id == each.c.id, *conditions).correlate(each)
    last = last.order_by(*NEWEST_FIRST).limit(most)
    # PostgreSQL would test a correlated IN against every run; an array it looks up.
    in_postgres = connection.dialect.name == "postgresql"
    is_last = chosen.c.key == any_(func.array(last.scalar_subquery())) if in_postgres else chosen.c.key.in_(last)
    keys = select(chosen.c.key).select_from(each.join(chosen, is_last))
    given = {each.c[name]: value for name, value in stream.items() if value is not None}
    return keys.where(*(one.in_(value) if isinstance(value, list) else one == value for one, value in given.items()))


def runs_after(connection: Connection, after: int | None, most: int, *conditions: ColumnElement[bool]) -> list[Run]:
    """The runs that follow the one with this key, in series order."""
    query = RUNS.where(*conditions)
    if after is not None:
        previous = connection.execute(select(*_ORDER).where(runs.c.key == after)).first()
        if previous is None:
            raise Invalid("cursor: its run does not exist")
        query = query.where(tuple_(*_ORDER) > tuple(previous))
    return fetch_runs(connection, query.order_by(*_ORDER).limit(most))


def complete_runs(connection: Connection, most: int, **stream: Any) -> list[Run]:
    return latest_runs(connection, most, runs.c.state.in_(COMPLETE), **stream)


def run_before(connection: Connection, run: Run) -> Run | None:
    """The complete run that precedes this one in its stream."""
    earlier = (runs.c.stream_id == run.stream_id, runs.c.state.in_(COMPLETE), tuple_(*_ORDER) < run.order)
    return next(iter(fetch_runs(connection, RUNS.where(*earlier).order_by(*NEWEST_FIRST).limit(1))), None)
