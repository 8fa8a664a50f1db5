"""Choosing regressions, by a query whose cost does not grow with all those that are on record."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Table, exists, select

from opboard.gate_report import Kind
from opboard_server.database import among
from opboard_server.regressions.states import UNRESOLVED, State, is_in
from opboard_server.runs.store import matching
from opboard_server.schema import causes, changes, runs, streams, tallies

_FEW_CASES = 500
_ENDED = {"fixed", "superseded", "improved"}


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
    case_ids: Sequence[int] | None = None

    def of_changes(self, connection: Connection) -> list[ColumnElement[bool]]:
        # SQLite takes any index for as good as another. Adding 0 rules out the one that would be far worse.
        has_better = self.cause is not None or self.run or self._has_few_cases
        found = self._shared(changes, changes.c.stream_id + 0 if has_better else changes.c.stream_id)
        if self.case_ids is not None:
            case_id = changes.c.case_id if self._has_few_cases and self.cause is None else changes.c.case_id + 0
            found.append(among(connection, case_id, self.case_ids))
        return found

    def last_keys(self, connection: Connection, most: int, before: int | None = None) -> Sequence[int]:
        """Those of the last changes to be found."""
        # Where few are meant, PostgreSQL would still walk back through all keys in the hope of meeting them soon.
        are_few = self.cause is not None or (self.states and _ENDED.isdisjoint(self.states))
        order = changes.c.key + 0 if are_few and connection.dialect.name == "postgresql" else changes.c.key
        query = select(changes.c.key).where(*self.of_changes(connection)).order_by(order.desc()).limit(most)
        return connection.scalars(query if before is None else query.where(changes.c.key < before)).all()

    def of_tallies(self, connection: Connection) -> list[ColumnElement[bool]]:
        found = self._shared(tallies, tallies.c.stream_id)
        if self._has_few_cases:
            found.append(tallies.c.cause_id.in_(select(changes.c.cause_id).where(*self.of_changes(connection))))
        elif self.case_ids is not None:
            members = (changes.c[name] == tallies.c[name] for name in ("cause_id", "kind"))
            chosen = among(connection, changes.c.case_id + 0, self.case_ids)
            found.append(exists().where(*members, is_in(self.states), chosen))
        return found

    @property
    def _has_few_cases(self) -> bool:
        return self.case_ids is not None and len(self.case_ids) <= _FEW_CASES

    def _shared(self, table: Table, stream_id: ColumnElement[int]) -> list[ColumnElement[bool]]:
        place = matching(project_id=self.project_id, branch=self.branch, backend=self.backend, hardware=self.hardware)
        found = [stream_id.in_(select(streams.c.id).where(*place)), is_in(self.states, table)]
        if self.kind:
            found.append(table.c.kind == self.kind)
        if self.cause is not None:
            found.append(table.c.cause_id == self.cause)
        if self.run:
            blamed = select(causes.c.id).join(runs, runs.c.key == causes.c.run_key).where(runs.c.id == self.run)
            found.append(table.c.cause_id.in_(blamed))
        return found
