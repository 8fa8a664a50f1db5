"""Deleting runs, so that the regressions that stay are true of the runs that stay."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, delete, select, union, update
from typing_extensions import TypedDict

from opboard_server.analysis import grouping
from opboard_server.analysis.series import Series
from opboard_server.database import Database, lock
from opboard_server.runs.store import RUNS, Run, fetch_runs
from opboard_server.schema import causes, changes, runs, streams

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
        chosen = connection.scalars(query.order_by(runs.c.key)).all()
        needed = set() if force else _referred_to(connection, project_id)
    keys = [key for key in chosen if key not in needed]
    deleted = len(keys) if dry_run else 0
    for start in range(0, 0 if dry_run else len(keys), _RUNS_AT_ONCE):
        with database.write() as connection:
            deleted += _delete(connection, project_id, keys[start : start + _RUNS_AT_ONCE], force)
    return {"deleted": deleted, "kept": len(chosen) - deleted}


def _referred_to(connection: Connection, project_id: int, among: Sequence[int] | None = None) -> set[int]:
    own = select(streams.c.id).where(streams.c.project_id == project_id)
    roles = (changes.c.run_key, changes.c.last_good_key, changes.c.found_key, changes.c.closed_key)
    queries = [
        select(role)
        .select_from(changes.join(causes))
        .where(changes.c.stream_id.in_(own), role.is_not(None) if among is None else role.in_(among))
        for role in (*roles, causes.c.run_key, causes.c.last_good_key)
    ]
    return set(connection.scalars(union(*queries)))


def _delete(connection: Connection, project_id: int, keys: Sequence[int], force: bool) -> int:
    # The locks of an analysis, in its order: one may have come to refer to these runs meanwhile.
    connection.execute(select(runs.c.key).where(runs.c.key.in_(keys)).with_for_update(key_share=True))
    lock(connection, f"analysis of {project_id}")
    needed = _referred_to(connection, project_id, keys)
    doomed = [key for key in keys if force or key not in needed]
    disputed = fetch_runs(connection, RUNS.where(runs.c.key.in_(needed))) if force else []
    touched = _forget_changes(connection, doomed) if disputed else set()
    deleted = connection.execute(delete(runs).where(runs.c.key.in_(doomed))).rowcount
    grouping.refresh(connection, touched)
    for run in disputed:
        _analyse_next_again(connection, run)
    return deleted


def _forget_changes(connection: Connection, keys: Sequence[int]) -> set[int]:
    """Drop what these runs began, and reopen what they ended. The answer is the causes that lose members."""
    begun = delete(changes).where(changes.c.run_key.in_(keys) | changes.c.found_key.in_(keys))
    touched = set(connection.scalars(begun.returning(changes.c.cause_id)))
    connection.execute(update(changes).where(changes.c.last_good_key.in_(keys)).values(last_good_key=None))
    connection.execute(update(changes).where(changes.c.closed_key.in_(keys)).values(closed_key=None, state="open"))
    return touched


def _analyse_next_again(connection: Connection, gone: Run) -> None:
    following = Series(connection, gone).keys_after(gone).order_by(runs.c.committed_at, runs.c.started_at, runs.c.id)
    connection.execute(
        update(runs).where(runs.c.key == connection.scalar(following.limit(1))).values(state="analysing")
    )
