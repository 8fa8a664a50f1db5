"""Gathering changes into causes: one for all that a run made worse, and one for all that it made better."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from opboard.analysis.causes import describe
from opboard_server.analysis.records import Record
from opboard_server.projects.catalog import catalog
from opboard_server.results.store import read_snapshot
from opboard_server.runs.store import RUNS, Run, fetch_runs
from opboard_server.schema import causes, changes, runs, triage_log


def assign(
    connection: Connection, found: Sequence[Record], gone: Sequence[Record], by_key: Mapping[int, Run]
) -> set[int]:
    """Give each record that was `found` its cause. The answer is the causes whose members change."""
    groups: dict[tuple[int, bool], list[Record]] = defaultdict(list)
    for record in found:
        groups[record.blamed_key, record.change.worse].append(record)
    query = select(causes.c.id, causes.c.run_key, causes.c.worse).where(
        causes.c.run_key.in_({key for key, _ in groups})
    )
    existing = {(run_key, worse): id for id, run_key, worse in connection.execute(query)}
    touched = {record.cause_id for record in gone}
    # A cause that all its members leave moves with them: its id, triage and ticket stay.
    leaving = Counter(record.cause_id for record in (*found, *gone) if record.cause_id)
    sizes = select(changes.c.cause_id, func.count()).where(changes.c.cause_id.in_(leaving)).group_by(changes.c.cause_id)
    vacant = {id for id, size in connection.execute(sizes) if size == leaving[id]} - set(existing.values())

    for (run_key, worse), members in groups.items():
        run = by_key[run_key]
        good = [by_key[key] for key in {one.change.last_good for one in members} if key is not None and key in by_key]
        last_good = max((one for one in good if one.order < run.order), key=lambda one: one.order, default=None)
        values: dict[str, Any] = {"run_key": run_key}
        if last_good and any(one.change.run == run_key for one in members):
            values["last_good_key"] = last_good.key
        origins = Counter(one.cause_id for one in members)
        id = existing.get((run_key, worse)) or next((id for id, _ in origins.most_common() if id in vacant), None)
        if id:
            vacant.discard(id)
            connection.execute(update(causes).where(causes.c.id == id).values(values))
        else:
            # Members that all come from other causes were announced with those.
            values |= {"worse": worse, "shared": "", "announced": None not in origins, "created_at": datetime.now(UTC)}
            id = connection.execute(insert(causes).values(values).returning(causes.c.id)).scalar_one()
        for origin in vacant.intersection(origins):
            _merge(connection, origin, id)
        if set(origins) != {id}:
            touched |= {id, *origins}
        for record in members:
            record.cause_id, record.stream_id = id, run.stream_id
    return {id for id in touched if id}


def _merge(connection: Connection, origin: int, target: int) -> None:
    """What people said of a cause goes where its members go."""
    connection.execute(update(triage_log).where(triage_log.c.cause_id == origin).values(cause_id=target))
    ticket = connection.scalar(select(causes.c.ticket).where(causes.c.id == origin))
    connection.execute(update(causes).where(causes.c.id == target, causes.c.ticket.is_(None)).values(ticket=ticket))


def refresh(connection: Connection, ids: Iterable[int]) -> None:
    """Say anew what these causes' members share, and drop the causes that have none left."""
    for id in ids:
        members = connection.scalars(select(changes.c.case_id).where(changes.c.cause_id == id)).all()
        if not members:
            connection.execute(delete(causes).where(causes.c.id == id))
            continue
        blamed = select(causes.c.run_key).where(causes.c.id == id).scalar_subquery()
        (run,) = fetch_runs(connection, RUNS.where(runs.c.key == blamed))
        shared = describe(set(members), read_snapshot(connection, run), catalog(connection, run.project_id).keys)
        connection.execute(update(causes).where(causes.c.id == id).values(shared=shared))


def announce(connection: Connection, ids: Collection[int | None]) -> list[int]:
    """Those of these causes that have not been announced, which from now on have."""
    news = update(causes).where(causes.c.id.in_(ids), causes.c.announced.is_(False)).values(announced=True)
    return sorted(connection.scalars(news.returning(causes.c.id))) if ids else []
