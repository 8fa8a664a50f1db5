"""A regression's state: what the runs say of it and, while it is open, what people said."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import get_args

from sqlalchemy import ColumnElement, Table, case

from opboard.answers import RegressionState
from opboard_server.schema import changes

State = RegressionState
STATES: tuple[State, ...] = get_args(State)
UNRESOLVED: tuple[State, ...] = ("open", "acknowledged")
TRIAGED: tuple[State, ...] = ("acknowledged", "muted", "accepted")


def state(table: Table = changes) -> ColumnElement[State]:
    """Of `changes` or their `tallies`. A mute ends by itself."""
    holds = table.c.triage.is_not(None) & (table.c.muted_until.is_(None) | (table.c.muted_until > datetime.now(UTC)))
    return case(((table.c.state == "open") & holds, table.c.triage), else_=table.c.state)


def is_in(states: Sequence[State], table: Table = changes) -> ColumnElement[bool]:
    """No states means all."""
    recorded = table.c.state.in_({"open" if one in TRIAGED else one for one in states or STATES})
    return recorded & state(table).in_(states) if {"open", *TRIAGED}.intersection(states) else recorded
