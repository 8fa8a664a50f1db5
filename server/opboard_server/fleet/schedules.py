"""Jobs that are submitted again and again, at the times of a cron line in UTC."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from cronsim import CronSim, CronSimError
from pydantic import ConfigDict, TypeAdapter, with_config
from sqlalchemy import Connection, delete, insert, select, update
from typing_extensions import TypedDict

from opboard.jobs import JobRequest
from opboard.models import Name
from opboard_server.errors import Conflict, Invalid, NotFound
from opboard_server.fleet.dispatch import Dispatch
from opboard_server.schema import schedules


@with_config(ConfigDict(extra="forbid"))
class NewSchedule(TypedDict):
    cron: Name
    job: JobRequest


class Schedule(NewSchedule):
    id: int
    created_by: str
    due_at: datetime
    last_job: int | None


NEW_SCHEDULE = TypeAdapter(NewSchedule)


def _next_time(cron: str) -> datetime:
    try:
        if len(cron.split()) == 5:
            return next(CronSim(cron, datetime.now(UTC)))
    except (CronSimError, ValueError) as error:
        raise Invalid(f"cron: {str(error).lower()} in {cron!r}") from None
    except StopIteration:
        raise Invalid(f"cron: the time {cron!r} never comes") from None
    raise Invalid("cron: write minute, hour, day, month and weekday, such as '0 2 * * *'")


def _public(row: Any) -> Schedule:
    return Schedule(
        id=row.id,
        cron=row.cron,
        job=row.request,
        created_by=row.created_by,
        due_at=row.due_at,
        last_job=row.last_job_id,
    )


def create_schedule(connection: Connection, new: NewSchedule, who: str) -> Schedule:
    values = {"project": new["job"]["project"], "cron": new["cron"], "request": new["job"], "created_by": who}
    added = insert(schedules).values(due_at=_next_time(new["cron"]), **values).returning(schedules)
    return _public(connection.execute(added).one())


def list_schedules(connection: Connection, project: str, after: int | None = None) -> list[Schedule]:
    query = select(schedules).where(schedules.c.project == project, schedules.c.id > (after or 0))
    return list(map(_public, connection.execute(query.order_by(schedules.c.id))))


def get_schedule(connection: Connection, id: int) -> Schedule:
    row = connection.execute(select(schedules).where(schedules.c.id == id)).first()
    if row is None:
        raise NotFound(f"there is no schedule {id}")
    return _public(row)


def delete_schedule(connection: Connection, id: int) -> None:
    connection.execute(delete(schedules).where(schedules.c.id == id))


def submit_due(connection: Connection, dispatch: Dispatch, project: str) -> None:
    """Times that were missed make one job, and none is made while the last has not ended."""
    for schedule in list_schedules(connection, project):
        if schedule["due_at"] > datetime.now(UTC):
            continue
        job = schedule["last_job"]
        if not dispatch.is_active(job):
            with suppress(Conflict):
                job = dispatch.submit(schedule["job"], f"schedule {schedule['id']}")
        own = update(schedules).where(schedules.c.id == schedule["id"])
        connection.execute(own.values(due_at=_next_time(schedule["cron"]), last_job_id=job))
