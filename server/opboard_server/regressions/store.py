"""Reading regressions and their causes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, bindparam, func, select
from typing_extensions import TypedDict

from opboard.analysis.causes import commits_link, environment_changes
from opboard.gate_report import KINDS, EnvironmentChange, Finding, Kind, tally
from opboard_server.errors import NotFound
from opboard_server.projects.catalog import catalog
from opboard_server.regressions.states import STATES, UNRESOLVED, State, is_in, state
from opboard_server.runs.store import RUNS, Run, fetch_runs, matching
from opboard_server.schema import cases, causes, changes, runs, streams, tallies, triage_log


class Regression(Finding):
    """A change in one series. `run` is the first that shows it; `before` and `after` are in `measure`."""

    id: int
    cause: int
    state: State
    project: str
    backend: str
    hardware: str
    branch: str
    suite: str | None
    run: str
    revision: str
    last_good_run: str | None
    last_good_revision: str | None
    closed_run: str | None
    muted_until: datetime | None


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


@dataclass(frozen=True)
class Where:
    """Which regressions are meant. None means any, and so do no `states`."""

    project_id: int
    branch: str | None = None
    states: Sequence[State] = UNRESOLVED
    backend: str | None = None
    hardware: str | None = None
    kind: Kind | None = None
    cause: int | None = None
    run: str | None = None  # the one that their cause is blamed on
    op: str | None = None
    dtype: str | None = None
    case: str | None = None
    case_ids: Sequence[int] | None = None

    @property
    def narrowest(self) -> Table:
        """The smaller table that can tell which causes are meant."""
        return changes if self.case_ids is not None or self.op or self.dtype or self.case else tallies

    def conditions(self, table: Table) -> list[ColumnElement[bool]]:
        place = matching(project_id=self.project_id, branch=self.branch, backend=self.backend, hardware=self.hardware)
        found = [table.c.stream_id.in_(select(streams.c.id).where(*place)), is_in(self.states, table)]
        if self.kind:
            found.append(table.c.kind == self.kind)
        if self.cause is not None:
            found.append(table.c.cause_id == self.cause)
        if self.run:
            blamed = select(causes.c.id).join(runs, runs.c.key == causes.c.run_key).where(runs.c.id == self.run)
            found.append(table.c.cause_id.in_(blamed))
        if self.case_ids is not None:
            # Written into the statement, which takes only so many parameters.
            found.append(table.c.case_id.in_(bindparam(None, self.case_ids, expanding=True, literal_execute=True)))
        named = {"op": self.op, "dtype": self.dtype, "name": self.case}
        if wanted := [cases.c[name] == value for name, value in named.items() if value]:
            found.append(table.c.case_id.in_(select(cases.c.id).where(cases.c.project_id == self.project_id, *wanted)))
        return found


def list_regressions(connection: Connection, where: Where, most: int, before: int | None = None) -> list[Regression]:
    """The last to be found first."""
    return _regressions(
        connection, most, *where.conditions(changes), *([changes.c.key < before] if before is not None else [])
    )


def get_regression(connection: Connection, id: int) -> Regression:
    found = _regressions(connection, 1, changes.c.key == id)
    if not found:
        raise NotFound(f"there is no regression {id}")
    return found[0]


def _regressions(connection: Connection, most: int, *conditions: ColumnElement[bool]) -> list[Regression]:
    query = select(changes, state().label("now")).where(*conditions).order_by(changes.c.key.desc()).limit(most)
    rows = connection.execute(query).all()
    by_key = _runs(connection, {key for row in rows for key in (row.run_key, row.last_good_key, row.closed_key)})
    keys = catalog(connection, next(iter(by_key.values())).project_id).keys if rows else []
    found: list[Regression] = []
    for row in rows:
        op, dtype, case = (None, None, None) if row.case_id is None else keys[row.case_id]
        closed = by_key.get(row.closed_key)
        regression: Any = {
            "id": row.key,
            "cause": row.cause_id,
            "state": row.now,
            "kind": row.kind,
            "op": op,
            "dtype": dtype,
            "case": case,
            "before": row.before_value if row.measure else row.before_status,
            "after": row.after_value if row.measure else row.after_status,
            "measure": row.measure,
            **_range(by_key.get(row.last_good_key), by_key[row.run_key]),
            "closed_run": closed and closed.id,
            "muted_until": row.muted_until if row.now == "muted" else None,
        }
        found.append(regression)
    return found


def list_causes(connection: Connection, where: Where, most: int, before: int | None = None) -> list[Cause]:
    """The causes of the regressions that are meant, the last to be found first."""
    id = where.narrowest.c.cause_id
    query = select(id).where(*where.conditions(where.narrowest)).distinct().order_by(id.desc())
    if before is not None:
        query = query.where(id < before)
    return _causes(connection, connection.scalars(query.limit(most)).all())


def get_cause(connection: Connection, id: int) -> Cause:
    found = _causes(connection, [id])
    if not found:
        raise NotFound(f"there is no cause {id}")
    return found[0]


def count_causes(connection: Connection, where: Where) -> int:
    query = select(func.count(where.narrowest.c.cause_id.distinct())).where(*where.conditions(where.narrowest))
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
    return {run.key: run for run in fetch_runs(connection, RUNS.where(runs.c.key.in_(keys - {None})))}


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
