"""Reading regressions and their causes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, func, select
from typing_extensions import TypedDict

from opboard.analysis.causes import commits_link, environment_changes
from opboard.answers import Regression
from opboard.gate_report import KINDS, EnvironmentChange, Kind, tally
from opboard_server.database import among
from opboard_server.errors import NotFound
from opboard_server.projects.catalog import catalog
from opboard_server.regressions.states import STATES, State, state
from opboard_server.regressions.where import Where
from opboard_server.runs.store import RUNS, Run, fetch_runs
from opboard_server.schema import causes, changes, runs, tallies, triage_log


class TriageEntry(TypedDict):
    action: str
    who: str
    at: datetime
    reason: str | None
    until: datetime | None
    ticket: str | None
    regressions: int


class Cause(TypedDict):
    """All that one run made worse or, in state `improved`, better."""

    id: int
    state: State
    title: str
    shared: str
    kinds: dict[Kind, int]
    states: dict[State, int]
    project: str
    backend: str
    hardware: str
    branch: str
    suite: str | None
    run: str
    revision: str
    committed_at: datetime
    last_good_run: str | None
    last_good_revision: str | None
    commits: str | None
    environment: list[EnvironmentChange]
    ticket: str | None
    triage: list[TriageEntry]


def list_regressions(connection: Connection, where: Where, most: int, before: int | None = None) -> list[Regression]:
    """The last to be found first."""
    return _regressions(connection, where.last_keys(connection, most, before))


def first_members(
    connection: Connection, where: Where, kinds: Mapping[int, Sequence[Kind]], most: int
) -> dict[int, list[Regression]]:
    """For each of these causes, its first regressions that are meant, one of its `kinds` after another."""
    keys: list[int] = []
    for cause, own in kinds.items():
        end = len(keys) + most
        for kind in own:
            if len(keys) < end:
                keys += replace(where, cause=cause, kind=kind).last_keys(connection, end - len(keys))
    members: dict[int, list[Regression]] = {cause: [] for cause in kinds}
    for regression in _regressions(connection, keys):
        members[regression["cause"]].append(regression)
    return members


def kinds_by_run(connection: Connection, where: Where) -> dict[str, set[Kind]]:
    """By run id, the kinds of the regressions that first showed in it."""
    found = select(changes.c.run_key, changes.c.kind).where(*where.of_changes(connection)).distinct().subquery()
    kinds: dict[str, set[Kind]] = defaultdict(set)
    for id, kind in connection.execute(select(runs.c.id, found.c.kind).join(found, found.c.run_key == runs.c.key)):
        kinds[id].add(kind)
    return kinds


def get_regression(connection: Connection, id: int) -> Regression:
    found = _regressions(connection, [id])
    if not found:
        raise NotFound(f"there is no regression {id}")
    return found[0]


def _regressions(connection: Connection, keys: Sequence[int]) -> list[Regression]:
    """Those of one project that exist, in the order given."""
    result = connection.execute(select(changes, state().label("now")).where(among(connection, changes.c.key, keys)))
    names = list(result.keys())
    rows = {row.key: dict(zip(names, row, strict=True)) for row in result.all()}
    roles = ("run_key", "last_good_key", "closed_key")
    by_key = _runs(connection, {row[role] for row in rows.values() for role in roles})
    cases = catalog(connection, next(iter(by_key.values())).project_id).keys if rows else []
    found: list[Regression] = []
    for row in filter(None, map(rows.get, keys)):
        op, dtype, case = (None, None, None) if row["case_id"] is None else cases[row["case_id"]]
        closed = by_key.get(row["closed_key"])
        regression: Any = {
            "id": row["key"],
            "cause": row["cause_id"],
            "state": row["now"],
            "kind": row["kind"],
            "op": op,
            "dtype": dtype,
            "case": case,
            "before": row["before_value" if row["measure"] else "before_status"],
            "after": row["after_value" if row["measure"] else "after_status"],
            "measure": row["measure"],
            **_range(by_key.get(row["last_good_key"]), by_key[row["run_key"]]),
            "closed_run": closed and closed.id,
            "muted_until": row["muted_until"] if row["now"] == "muted" else None,
        }
        found.append(regression)
    return found


def list_causes(connection: Connection, where: Where, most: int, before: int | None = None) -> list[Cause]:
    """The causes of the regressions that are meant, the last to be found first."""
    id = tallies.c.cause_id
    query = select(id).where(*where.of_tallies(connection)).distinct().order_by(id.desc())
    if before is not None:
        query = query.where(id < before)
    return _causes(connection, connection.scalars(query.limit(most)).all())


def get_cause(connection: Connection, id: int) -> Cause:
    found = _causes(connection, [id])
    if not found:
        raise NotFound(f"there is no cause {id}")
    return found[0]


def count_causes(connection: Connection, where: Where) -> int:
    query = select(func.count(tallies.c.cause_id.distinct())).where(*where.of_tallies(connection))
    return connection.execute(query).scalar_one()


def _causes(connection: Connection, ids: Collection[int]) -> list[Cause]:
    rows = connection.execute(select(causes).where(causes.c.id.in_(ids)).order_by(causes.c.id.desc())).all()
    by_key = _runs(connection, {key for row in rows for key in (row.run_key, row.last_good_key)})
    kinds: dict[int, Counter[Kind]] = defaultdict(Counter)
    states: dict[int, Counter[State]] = defaultdict(Counter)
    members = select(tallies.c.cause_id, tallies.c.kind, state(tallies), tallies.c.members)
    for id, kind, now, count in connection.execute(members.where(tallies.c.cause_id.in_(ids))):
        kinds[id][kind] += count
        states[id][now] += count
    logs = defaultdict(list)
    for entry in connection.execute(select(triage_log).where(triage_log.c.cause_id.in_(ids)).order_by(triage_log.c.id)):
        logs[entry.cause_id].append({name: getattr(entry, name) for name in TriageEntry.__annotations__})

    found: list[Cause] = []
    for row in rows:
        good, bad = by_key.get(row.last_good_key), by_key[row.run_key]
        cause: Any = {
            "id": row.id,
            "state": min(states[row.id], key=STATES.index),
            "title": f"{row.shared} on {bad.backend}: {tally(kinds[row.id], worse=row.worse)}",
            "shared": row.shared,
            "kinds": {kind: kinds[row.id][kind] for kind in KINDS if kinds[row.id][kind]},
            "states": dict(states[row.id]),
            **_range(good, bad),
            "committed_at": bad.committed_at,
            "commits": good and commits_link(bad.environment, good.revision, bad.revision),
            "environment": environment_changes(good.environment, bad.environment) if good else [],
            "ticket": row.ticket,
            "triage": logs[row.id],
        }
        found.append(cause)
    return found


def _runs(connection: Connection, keys: set[int | None]) -> dict[int | None, Run]:
    return {
        run.key: run for run in fetch_runs(connection, RUNS.where(among(connection, runs.c.key, filter(None, keys))))
    }


def _range(good: Run | None, bad: Run) -> dict[str, Any]:
    return {
        "project": bad.project,
        "backend": bad.backend,
        "hardware": bad.hardware,
        "branch": bad.branch,
        "suite": bad.suite,
        "run": bad.id,
        "revision": bad.revision,
        "last_good_run": good and good.id,
        "last_good_revision": good and good.revision,
    }
