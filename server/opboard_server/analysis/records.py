"""Changes as the database holds them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, select, update

from opboard.analysis.changes import Change
from opboard_server.schema import changes

# What the runs say of a change. The first three have not ended.
Recorded = Literal["open", "flaky", "removed", "fixed", "superseded", "improved"]
LASTING = ("open", "flaky", "removed")


@dataclass(slots=True, eq=False)
class Record:
    change: Change
    found_key: int
    closed_key: int | None = None
    cause_id: int | None = None
    stream_id: int | None = None

    @property
    def state(self) -> Recorded:
        change = self.change
        return (change.outcome or change.excuse or "open") if change.worse else "improved"

    @property
    def blamed_key(self) -> int:
        return self.change.run if self.change.together is None else self.change.together


_FIELDS = (
    *("kind", "case_id", "run_key", "last_good_key"),
    *("before_status", "after_status", "before_value", "after_value", "measure", "size", "state"),
    *("found_key", "closed_key", "cause_id", "stream_id"),
)


def _record(row: Sequence[Any]) -> Record:
    key, kind, case, run, last_good, was, now, before, after, measure, size, state, *places = row
    values = (before, after) if measure else (was, now)
    change = Change(kind, case, run, last_good, *values, state != "improved", measure, size, key=key)
    change.excuse = state if state in ("flaky", "removed") else None
    change.outcome = state if state in ("fixed", "superseded") else None
    return Record(change, *places)


def _row(record: Record) -> dict[str, Any]:
    change = record.change
    pair, absent = (change.before, change.after), (None, None)
    what = (change.kind, change.case, change.run, change.last_good)
    values = (*absent, *pair) if change.measure else (*pair, *absent)
    places = (record.found_key, record.closed_key, record.cause_id, record.stream_id)
    return dict(zip(_FIELDS, (*what, *values, change.measure, change.size, record.state, *places), strict=True))


def read(connection: Connection, *alternatives: ColumnElement[bool]) -> list[Record]:
    """The records that meet any of the conditions. One query for each lets it use its own index."""
    query = select(changes.c.key, *(changes.c[name] for name in _FIELDS))
    rows = {row[0]: row for condition in alternatives for row in connection.execute(query.where(condition)).all()}
    return [_record(rows[key]) for key in sorted(rows)]


def lasting(stream_ids: Collection[int]) -> ColumnElement[bool]:
    return changes.c.stream_id.in_(stream_ids) & changes.c.state.in_(LASTING)


def steps_found_in(run_keys: Collection[int]) -> ColumnElement[bool]:
    """The changes that move the level against which later runs are judged."""
    return changes.c.found_key.in_(run_keys) & changes.c.kind.in_(("accuracy", "time"))


def add(connection: Connection, records: Sequence[Record]) -> None:
    if records:
        connection.execute(insert(changes), list(map(_row, records)))


def rewrite(connection: Connection, records: Sequence[Record]) -> None:
    """Triage stays as it is."""
    if records:
        rows = [{"old_key": record.change.key, **_row(record)} for record in records]
        connection.execute(update(changes).where(changes.c.key == bindparam("old_key")), rows)


def remove(connection: Connection, records: Sequence[Record]) -> None:
    if records:
        rows = [{"old_key": record.change.key} for record in records]
        connection.execute(delete(changes).where(changes.c.key == bindparam("old_key")), rows)
