"""What people decide about a cause."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NotRequired

from pydantic import ConfigDict, Field, StringConstraints, TypeAdapter, with_config
from sqlalchemy import Connection, func, insert, select, update
from typing_extensions import TypedDict

from opboard.gate_report import Kind
from opboard.models import Moment
from opboard_server.analysis.records import LASTING
from opboard_server.errors import Conflict, Invalid
from opboard_server.regressions.tallies import recount
from opboard_server.schema import causes, changes, triage_log

Action = Literal["acknowledge", "mute", "accept", "reopen", "link"]
Id = Annotated[int, Field(ge=1, lt=2**31)]
_Reason = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000, pattern=r"^[^\x00]*$")]
_Ticket = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000, pattern=r"^[^\x00-\x1f\x7f]*$")]
_STATE_AFTER = {"acknowledge": "acknowledged", "mute": "muted", "accept": "accepted", "reopen": None}


@with_config(ConfigDict(extra="forbid"))
class Decision(TypedDict):
    """`mute` needs `reason` and `until`, and `link` a `ticket`, which any other action may carry too."""

    action: Action
    reason: NotRequired[_Reason | None]
    until: NotRequired[Moment | None]
    ticket: NotRequired[_Ticket | None]
    kind: NotRequired[Kind | None]  # only the cause's regressions of this kind
    regressions: NotRequired[Annotated[list[Id], Field(min_length=1, max_length=10_000)] | None]  # only these


DECISION = TypeAdapter(Decision)


def triage(connection: Connection, cause_id: int, who: str, decision: Decision) -> None:
    """The decision holds for the regressions that the cause has now, and not for any that join it."""
    action, ticket, now = decision["action"], decision.get("ticket") or None, datetime.now(UTC)
    reason, until = decision.get("reason") or None, decision.get("until")
    _check(action, reason, until, ticket)
    chosen = [changes.c.cause_id == cause_id, changes.c.state.in_(LASTING)]
    if kind := decision.get("kind"):
        chosen.append(changes.c.kind == kind)
    if keys := decision.get("regressions"):
        chosen.append(changes.c.key.in_(keys))
    count = connection.execute(select(func.count()).where(*chosen)).scalar_one()
    if action != "link":
        if not count:
            raise Conflict(f"action: cause {cause_id} has no such regression that is still open")
        connection.execute(update(changes).where(*chosen).values(triage=_STATE_AFTER[action], muted_until=until))
        recount(connection, [cause_id])
    if ticket:
        connection.execute(update(causes).where(causes.c.id == cause_id).values(ticket=ticket))
    entry = {"action": action, "who": who, "at": now, "reason": reason, "until": until, "ticket": ticket}
    connection.execute(insert(triage_log).values(cause_id=cause_id, regressions=count, **entry))


def _check(action: Action, reason: str | None, until: datetime | None, ticket: str | None) -> None:
    if action == "mute" and not reason:
        raise Invalid("reason: say why it is muted")
    if action == "mute" and (until is None or until <= datetime.now(UTC)):
        raise Invalid("until: a mute needs an end that lies in the future")
    if action != "mute" and until:
        raise Invalid("until: only a mute has an end")
    if action == "link" and not ticket:
        raise Invalid("ticket: give its URL or its name")
