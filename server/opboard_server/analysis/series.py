"""The runs that follow one another: those of one suite on one backend, hardware and branch, whatever they select."""

import threading
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, select, tuple_

from opboard.analysis import history
from opboard.analysis.history import MOST_SELECTIONS, RECENT_RUNS, TIMED_RUNS, Cases
from opboard_server.projects.catalog import catalog
from opboard_server.results.store import read_snapshots
from opboard_server.runs.store import NEWEST_FIRST, RUNS, Run, fetch_runs, latest_keys, matching
from opboard_server.schema import runs, streams

ORDER = tuple_(runs.c.committed_at, runs.c.started_at, runs.c.id)
ANALYSED = runs.c.state == "finished"
# A history takes about 3 kB a case, and every backend's CI job may ask for its gate at the same moment.
ONE_HISTORY_AT_ONCE = threading.Lock()


class Series:
    """That of `run`, or its counterpart on another branch. An empty run is part of none."""

    def __init__(self, connection: Connection, run: Run, branch: str | None = None) -> None:
        self.connection = connection
        place = matching(branch=branch or run.branch, backend=run.backend, hardware=run.hardware)
        place += [streams.c.project_id == run.project_id, streams.c.suite == run.suite]
        query = select(streams.c.id, streams.c.selection).where(*place)
        self.selections: dict[int, Any] = {row.id: row.selection for row in connection.execute(query)}
        self.stream_ids = list(self.selections)

    def latest(self, most: int, *conditions: ColumnElement[bool], of_each: int | None = None) -> list[Run]:
        """In series order, and with no more than `of_each` from one stream."""
        keys = latest_keys(self.connection, of_each or most, runs.c.batches > 0, *conditions, id=self.stream_ids)
        return fetch_runs(self.connection, RUNS.where(runs.c.key.in_(keys)).order_by(*NEWEST_FIRST).limit(most))[::-1]

    def before(self, run: Run, *conditions: ColumnElement[bool], timed: bool) -> list[Run]:
        """The runs that the judgement of the one after them reads; `timed` if it needs their times."""
        conditions = (*conditions, run.order > ORDER)
        found = self.latest(RECENT_RUNS, *conditions)
        if len(found) == RECENT_RUNS and all(earlier.selection for earlier in found):
            whole = [id for id, selection in self.selections.items() if not selection]
            last_whole = self.latest(1, *conditions, runs.c.stream_id.in_(whole))
            since = [one.order < ORDER for one in last_whole]
            found += last_whole + self.latest(MOST_SELECTIONS, *conditions, *since, of_each=1)
        if timed and len(found) >= RECENT_RUNS:
            found += self.latest(TIMED_RUNS - 1, *conditions, runs.c.timed.is_(True))
        return sorted({earlier.key: earlier for earlier in found}.values(), key=lambda earlier: earlier.order)

    def after(self, run: Run) -> list[Run]:
        later = fetch_runs(self.connection, RUNS.where(runs.c.key.in_(self.keys_after(run))))
        return sorted(later, key=lambda one: one.order)

    def keys_after(self, run: Run) -> Select[Any]:
        own = runs.c.stream_id.in_(self.stream_ids)
        return select(runs.c.key).where(own, runs.c.batches > 0, ANALYSED, run.order < ORDER).correlate(None)


def load(connection: Connection, *chosen: Run) -> list[history.Run]:
    pairs = zip(chosen, read_snapshots(connection, chosen), strict=True)
    return [history.Run(run.key, run.id, run.public(), snapshot) for run, snapshot in pairs]


def cases_of(connection: Connection, project_id: int) -> Cases:
    known = catalog(connection, project_id)
    return Cases(known.keys, known.op_of)
