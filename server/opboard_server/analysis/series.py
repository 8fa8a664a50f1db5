"""The runs that follow one another: those of one suite on one backend, hardware and branch, whatever they select."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, select, tuple_

from opboard.analysis import history
from opboard.analysis.history import RECENT_RUNS, TIMED_RUNS, Cases
from opboard_server.projects.catalog import catalog
from opboard_server.results.store import read_snapshot
from opboard_server.runs.store import RUNS, Run, fetch_runs, latest_runs, matching
from opboard_server.schema import runs, streams

ORDER = tuple_(runs.c.committed_at, runs.c.started_at, runs.c.id)
ANALYSED = runs.c.state == "finished"


class Series:
    """That of `run`, or its counterpart on another branch. An empty run is part of none."""

    def __init__(self, connection: Connection, run: Run, branch: str | None = None) -> None:
        self.connection = connection
        place = matching(branch=branch or run.branch, backend=run.backend, hardware=run.hardware)
        place += [streams.c.project_id == run.project_id, streams.c.suite == run.suite]
        query = select(streams.c.id, streams.c.selection).where(*place)
        self.selections: dict[int, Any] = {row.id: row.selection for row in connection.execute(query)}
        self.stream_ids = list(self.selections)

    def latest(self, most: int, *conditions: ColumnElement[bool]) -> list[Run]:
        found = [
            run
            for stream_id in self.stream_ids
            for run in latest_runs(self.connection, most, runs.c.batches > 0, *conditions, id=stream_id)
        ]
        return sorted(found, key=lambda run: run.order)[-most:]

    def before(self, run: Run, *conditions: ColumnElement[bool], timed: bool) -> list[Run]:
        """The runs that the judgement of the one after them reads; `timed` if it needs their times."""
        conditions = (*conditions, run.order > ORDER)
        found = self.latest(RECENT_RUNS, *conditions)
        if found and all(earlier.selection for earlier in found):
            whole = [id for id, selection in self.selections.items() if not selection]
            found += self.latest(1, *conditions, runs.c.stream_id.in_(whole))
        if timed and len(found) >= RECENT_RUNS:
            found += self.latest(TIMED_RUNS - 1, *conditions, runs.c.timed.is_(True))
        return sorted({earlier.key: earlier for earlier in found}.values(), key=lambda earlier: earlier.order)

    def after(self, run: Run) -> list[Run]:
        later = fetch_runs(self.connection, RUNS.where(runs.c.key.in_(self.keys_after(run))))
        return sorted(later, key=lambda one: one.order)

    def keys_after(self, run: Run) -> Select[Any]:
        own = runs.c.stream_id.in_(self.stream_ids)
        return select(runs.c.key).where(own, runs.c.batches > 0, ANALYSED, run.order < ORDER).correlate(None)


def load(connection: Connection, run: Run) -> history.Run:
    return history.Run(run.key, run.id, run.public(), read_snapshot(connection, run))


def cases_of(connection: Connection, project_id: int) -> Cases:
    known = catalog(connection, project_id)
    # Another thread may add to the catalog meanwhile; in this order, what is read fits together.
    cell_of = known.cell_of
    op_of_cell = Cases.of((op, dtype, "") for op, dtype in known.cells).ops
    return Cases(known.keys, op_of_cell[cell_of])
