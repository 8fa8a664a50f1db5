"""What happens to jobs as time passes."""

from datetime import UTC, datetime

from sqlalchemy import select

from opboard.jobs import ACTIVE
from opboard_server.errors import Unavailable
from opboard_server.fleet.dispatch import Dispatch
from opboard_server.fleet.schedules import submit_due
from opboard_server.periodic import Periodic
from opboard_server.schema import jobs, schedules


class Upkeep(Periodic):
    pause_s = 1
    _listening_since: datetime | None = None

    def work(self) -> None:
        now = datetime.now(UTC)
        busy = select(jobs.c.project).where(jobs.c.state.in_(ACTIVE))
        due = select(schedules.c.project).where(schedules.c.due_at <= now)
        try:
            with self.database.read() as connection:
                projects = connection.scalars(busy.union(due)).all()
            self._listening_since = self._listening_since or datetime.now(UTC)
            for project in projects:
                with self.database.write() as connection:
                    dispatch = Dispatch(connection, project)
                    dispatch.review(self._listening_since)
                    submit_due(connection, dispatch, project)
        except Unavailable:
            self._listening_since = None
            raise
