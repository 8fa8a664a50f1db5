"""A regression's state: what the runs say of it and, while it is open, what people said."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, get_args

from sqlalchemy import ColumnElement, Table, case, true

from opboard_server.schema import changes

# The most urgent first. A cause has the first state that any of its regressions has.
State = Literal["open", "acknowledged", "muted", "accepted", "flaky", "removed", "fixed", "superseded", "improved"]
STATES: tuple[State, ...] = get_args(State)
UNRESOLVED: tuple[State, ...] = ("open", "acknowledged")
TRIAGED: tuple[State, ...] = ("acknowledged", "muted", "accepted")


def state(table: Table = changes) -> ColumnElement[State]:
    """Of `changes` or their `tallies`. A mute ends by itself."""
    holds = table.c.triage.is_not(None) & (table.c.muted_until.is_(None) | (table.c.muted_until > datetime.now(UTC)))
    return case(((table.c.state == "open") & holds, table.c.triage), else_=table.c.state)


def is_in(states: Sequence[State], table: Table = changes) -> ColumnElement[bool]:
    """No states means all."""
    recorded = {"open" if one in TRIAGED else one for one in states}
    return table.c.state.in_(recorded) & state(table).in_(states) if states else true()
