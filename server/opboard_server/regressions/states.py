"""A regression's state: what the runs say of it and, while it is open, what people said."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, get_args

from sqlalchemy import ColumnElement, case, true

from opboard_server.schema import changes

# The most urgent first. A cause has the first state that any of its regressions has.
State = Literal["open", "acknowledged", "muted", "accepted", "flaky", "removed", "fixed", "superseded", "improved"]
STATES: tuple[State, ...] = get_args(State)
UNRESOLVED: tuple[State, ...] = ("open", "acknowledged")
TRIAGED: tuple[State, ...] = ("acknowledged", "muted", "accepted")


def state() -> ColumnElement[str]:
    """A mute ends by itself."""
    holds = changes.c.triage.is_not(None) & (
        changes.c.muted_until.is_(None) | (changes.c.muted_until > datetime.now(UTC))
    )
    return case(((changes.c.state == "open") & holds, changes.c.triage), else_=changes.c.state)


def is_in(states: Sequence[State]) -> ColumnElement[bool]:
    """No states means all."""
    recorded = {"open" if one in TRIAGED else one for one in states}
    return changes.c.state.in_(recorded) & state().in_(states) if states else true()
