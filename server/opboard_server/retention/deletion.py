"""Deleting runs, so that the regressions that stay are true of the runs that stay."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, delete, select, update
from typing_extensions import TypedDict

from opboard_server.analysis import grouping
from opboard_server.analysis.series import Series
from opboard_server.database import Database, lock
from opboard_server.regressions.tallies import recount
from opboard_server.runs.store import RUNS, Run, fetch_runs
from opboard_server.schema import causes, changes, runs, streams, tallies

_RUNS_AT_ONCE = 20  # uploads wait for no more than this


class Deleted(TypedDict):
    deleted: int
    kept: int  # regressions refer to them


def delete_runs(
    database: Database, project_id: int, *conditions: ColumnElement[bool], force: bool = False, dry_run: bool = False
) -> Deleted:
    """Those that regressions refer to go only with `force`."""
    with database.read() as connection:
        query = select(runs.c.key).join(streams).where(runs.c.project_id == project_id, *conditions)
        chosen = connection.scalars(query.order_by(runs.c.stream_id, runs.c.key)).all()
        own = select(streams.c.id).where(streams.c.project_id == project_id)
        needed = set() if force or not chosen else _referred_to(connection, own)
    keys = [key for key in chosen if key not in needed]
    deleted = len(keys) if dry_run else 0
    for start in range(0, 0 if dry_run else len(keys), _RUNS_AT_ONCE):
        with database.write() as connection:
            deleted += _delete(connection, project_id, keys[start : start + _RUNS_AT_ONCE], force)
    return {"deleted": deleted, "kept": len(chosen) - deleted}


def _referred_to(connection: Connection, stream_ids: Collection[int] | Select[Any]) -> set[int]:
    roles = (changes.c.run_key, changes.c.last_good_key, changes.c.found_key, changes.c.closed_key)
    of_changes = select(*roles).where(changes.c.stream_id.in_(stream_ids)).distinct()
    own = select(tallies.c.cause_id).where(tallies.c.stream_id.in_(stream_ids))
    of_causes = select(causes.c.run_key, causes.c.last_good_key).where(causes.c.id.in_(own))
    return {key for query in (of_changes, of_causes) for row in connection.execute(query) for key in row}


def _delete(connection: Connection, project_id: int, keys: Sequence[int], force: bool) -> int:
    # The locks of an analysis, in its order: one may have come to refer to these runs meanwhile.
    connection.execute(select(runs.c.key).where(runs.c.key.in_(keys)).with_for_update(key_share=True))
    lock(connection, f"analysis of {project_id}")
    chosen = fetch_runs(connection, RUNS.where(runs.c.key.in_(keys)))
    stream_ids = {id for run in chosen for id in Series(connection, run).stream_ids}
    needed = _referred_to(connection, stream_ids)
    doomed = [key for key in keys if force or key not in needed]
    disputed = [run for run in chosen if force and run.key in needed]
    touched = _forget_changes(connection, stream_ids, doomed) if disputed else set()
    deleted = connection.execute(delete(runs).where(runs.c.key.in_(doomed))).rowcount
    recount(connection, touched)
    grouping.refresh(connection, touched)
    for run in disputed:
        _analyse_next_again(connection, run)
    return deleted


def _forget_changes(connection: Connection, stream_ids: Collection[int], keys: Sequence[int]) -> set[int]:
    """Drop what these runs began, and reopen what they ended. The answer is the causes that this touches."""
    own = changes.c.stream_id.in_(stream_ids)
    begun = delete(changes).where(own, changes.c.run_key.in_(keys) | changes.c.found_key.in_(keys))
    ended = update(changes).where(own, changes.c.closed_key.in_(keys)).values(closed_key=None, state="open")
    connection.execute(update(changes).where(own, changes.c.last_good_key.in_(keys)).values(last_good_key=None))
    return {id for statement in (begun, ended) for id in connection.scalars(statement.returning(changes.c.cause_id))}


def _analyse_next_again(connection: Connection, gone: Run) -> None:
    following = Series(connection, gone).keys_after(gone).order_by(runs.c.committed_at, runs.c.started_at, runs.c.id)
    connection.execute(
        update(runs).where(runs.c.key == connection.scalar(following.limit(1))).values(state="analysing")
    )
