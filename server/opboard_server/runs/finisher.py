"""The work that follows a run's end, off the request path.

Its queue is the runs in state `analysing`, so a restart loses nothing, and any process may take the next one.
"""

import logging
import threading
import time
from datetime import timedelta

from sqlalchemy import Connection, select

from opboard_server.analysis.service import analyse
from opboard_server.database import Database, lock
from opboard_server.errors import Unavailable
from opboard_server.periodic import Periodic
from opboard_server.results.ingest import compact
from opboard_server.runs.lifecycle import abandon_silent_runs
from opboard_server.runs.store import lock_run, update_run
from opboard_server.schema import runs
from opboard_server.webhooks.messages import announce

log = logging.getLogger(__name__)

_RETRY_S = 30.0
_SWEEP_S = 60.0


def finish(connection: Connection, run_id: str) -> None:
    """Take a run from `analysing` to `finished`, once, and one of a project's runs at a time."""
    run = lock_run(connection, run_id)
    if run.state != "analysing":
        return
    compact(connection, run)
    lock(connection, f"analysis of {run.project_id}")
    announce(connection, run, analyse(connection, run))
    update_run(connection, run, state="finished")


class Finisher(Periodic):
    pause_s = 2

    def __init__(self, database: Database, abandon_after: timedelta) -> None:
        super().__init__(database)
        self._abandon_after = abandon_after
        self._retry_at: dict[str, float] = {}
        self._sweep_at = 0.0
        self.next_finished = threading.Event()  # set, and replaced, when this process has finished a run

    def work(self) -> None:
        self._finish_waiting()
        self._sweep()

    def _finish_waiting(self) -> None:
        with self.database.read() as connection:
            query = select(runs.c.id).where(runs.c.state == "analysing")
            waiting = connection.scalars(query.order_by(runs.c.committed_at, runs.c.started_at)).all()
        self._retry_at = {run_id: at for run_id, at in self._retry_at.items() if at > time.monotonic()}
        for run_id in waiting:
            if self.stopping or run_id in self._retry_at:
                continue
            try:
                with self.database.write() as connection:
                    finish(connection, run_id)
                finished, self.next_finished = self.next_finished, threading.Event()
                finished.set()
            except Unavailable:
                raise
            except Exception:
                log.exception("could not analyse run %r", run_id)
                self._retry_at[run_id] = time.monotonic() + _RETRY_S

    def _sweep(self) -> None:
        if time.monotonic() >= self._sweep_at:
            with self.database.write() as connection:
                abandon_silent_runs(connection, self._abandon_after)
            self._sweep_at = time.monotonic() + min(_SWEEP_S, self._abandon_after.total_seconds())
