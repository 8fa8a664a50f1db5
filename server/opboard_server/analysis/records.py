"""Changes as the database holds them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, Connection, bindparam, delete, select, update

from opboard.analysis.changes import Change, Excuse, Outcome
from opboard_server.database import among, insert_rows
from opboard_server.schema import changes

# What the runs say of a change. The first three have not ended.
Recorded = Literal["open", "flaky", "removed", "fixed", "superseded", "improved"]
LASTING = ("open", "flaky", "removed")
_EXCUSES: dict[str, Excuse] = {excuse: excuse for excuse in get_args(Excuse)}
_OUTCOMES: dict[str, Outcome] = {outcome: outcome for outcome in get_args(Outcome)}


@dataclass(slots=True, eq=False)
class Record:
    change: Change
    found_key: int
    closed_key: int | None = None
    cause_id: int | None = None
    stream_id: int | None = None
    stored: tuple[Recorded, int | None] | None = None  # its state and `closed_key` as they were read

    @property
    def state(self) -> Recorded:
        change = self.change
        return (change.outcome or change.excuse or "open") if change.worse else "improved"

    def restore(self) -> None:
        """Let it stand as it was read."""
        if self.stored:
            state, self.closed_key = self.stored
            self.change.excuse = _EXCUSES.get(state)
            self.change.outcome = _OUTCOMES.get(state)

    @property
    def blamed_key(self) -> int:
        return self.change.run if self.change.together is None else self.change.together


_FIELDS = (
    *("kind", "case_id", "run_key", "last_good_key"),
    *("before_status", "after_status", "before_value", "after_value", "measure", "size", "state"),
    *("found_key", "closed_key", "cause_id", "stream_id"),
)


def _record(row: Sequence[Any]) -> Record:
    key, kind, case, run, good, was, now, before, after, measure, size, state, found, closed, cause, stream = row
    before, after = (before, after) if measure else (was, now)
    worse, excuse, outcome = state != "improved", _EXCUSES.get(state), _OUTCOMES.get(state)
    change = Change(kind, case, run, good, before, after, worse, measure, size, excuse, None, outcome, key)
    return Record(change, found, closed, cause, stream, (state, closed))


def _row(record: Record) -> tuple[Any, ...]:
    change = record.change
    pair, absent = (change.before, change.after), (None, None)
    what = (change.kind, change.case, change.run, change.last_good)
    values = (*absent, *pair) if change.measure else (*pair, *absent)
    places = (record.found_key, record.closed_key, record.cause_id, record.stream_id)
    return *what, *values, change.measure, change.size, record.state, *places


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
    insert_rows(connection, changes, _FIELDS, list(map(_row, records)))


def rewrite(connection: Connection, records: Sequence[Record]) -> None:
    """Triage stays as it is."""
    if records:
        rows = [dict(zip(("old_key", *_FIELDS), (one.change.key, *_row(one)), strict=True)) for one in records]
        connection.execute(update(changes).where(changes.c.key == bindparam("old_key")), rows)


def restate(connection: Connection, records: Sequence[Record]) -> None:
    """Write only how they stand."""
    alike = defaultdict(list)
    for record in records:
        alike[record.state, record.closed_key].append(record)
    for (state, closed_key), group in alike.items():
        connection.execute(update(changes).where(_these(connection, group)).values(state=state, closed_key=closed_key))


def remove(connection: Connection, records: Sequence[Record]) -> None:
    if records:
        connection.execute(delete(changes).where(_these(connection, records)))


def _these(connection: Connection, records: Sequence[Record]) -> ColumnElement[bool]:
    return among(connection, changes.c.key, (record.change.key for record in records if record.change.key))
