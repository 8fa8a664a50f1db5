"""Choosing the run that another is judged against."""

from sqlalchemy import ColumnElement, Connection, select

from opboard_server.analysis.series import ORDER, Series
from opboard_server.runs.store import COMPLETE, Run
from opboard_server.schema import runs

_RETRIES = 20  # runs that are looked through for one that will do


def default_base(connection: Connection, head: Run, main_branch: str) -> Run | None:
    """The main branch's run at `base_revision`, else its latest before that."""
    series = Series(connection, head, main_branch)
    usable = [runs.c.state.in_(COMPLETE), runs.c.key != head.key]
    if head.branch == main_branch:
        usable.append(head.order > ORDER)
    covering = [id for id, selection in series.selections.items() if selection in (None, head.selection)]

    def latest(*conditions: ColumnElement[bool]) -> list[Run]:
        """A run that lacks some of its planned results would let the others' regressions through."""
        covers = series.latest(_RETRIES, *usable, *conditions, runs.c.stream_id.in_(covering))
        found = covers or series.latest(_RETRIES, *usable, *conditions)
        return [run for run in found if sum(run.counts.values()) >= (run.planned or 0)]

    def last_other(found: list[Run]) -> Run | None:
        """Trying a revision again must not turn its failures into known ones."""
        return next((run for run in reversed(found) if _attempt(run) != _attempt(head)), None)

    moment = None
    if head.base_revision:
        at_revision = runs.c.revision == head.base_revision
        dated = select(runs.c.committed_at).where(runs.c.project_id == head.project_id, at_revision)
        moment = min(connection.scalars(dated), default=None)  # for SQL's min(), SQLite would walk all runs by date
        if moment and (base := last_other(latest(at_revision, runs.c.committed_at >= moment))):
            return base
    earlier = runs.c.committed_at <= (moment or head.committed_at)
    found = latest(earlier)
    base = last_other(found) or last_other(latest(earlier, runs.c.revision != head.revision))
    return base or next(reversed(found), None)


def _attempt(run: Run) -> tuple[object, ...]:
    return run.branch, run.revision, run.environment
