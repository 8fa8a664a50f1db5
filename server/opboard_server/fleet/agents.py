"""The agents that have been heard from."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, delete, select, update

from opboard.jobs import AgentInfo, Offer
from opboard_server.database import insert_if_absent
from opboard_server.errors import Conflict, NotFound
from opboard_server.schema import agents

_FORGOTTEN_AFTER = timedelta(days=7)


@dataclass(frozen=True)
class Agent:
    id: str
    project: str
    info: AgentInfo
    seen_at: datetime

    @property
    def lease(self) -> timedelta:
        return timedelta(seconds=self.info["lease_s"])

    @property
    def is_alive(self) -> bool:
        return datetime.now(UTC) <= self.seen_at + self.lease

    def offer(self, backend: str) -> Offer | None:
        return next((offer for offer in self.info["offers"] if offer["backend"] == backend), None)

    def public(self) -> dict[str, Any]:
        return {"id": self.id, **self.info, "seen_at": self.seen_at, "alive": self.is_alive}


def list_agents(connection: Connection, project: str | None = None) -> list[Agent]:
    query = select(agents) if project is None else select(agents).where(agents.c.project == project)
    return sorted((Agent(*row) for row in connection.execute(query)), key=lambda one: (one.info["name"], one.id))


def get_agent(connection: Connection, id: str) -> Agent:
    row = connection.execute(select(agents).where(agents.c.id == id)).first()
    if row is None:
        raise NotFound(f"there is no agent {id!r}")
    return Agent(*row)


def hear_from(connection: Connection, id: str, info: AgentInfo) -> Agent:
    agent = Agent(id, info["project"], info, datetime.now(UTC))
    own = update(agents).where(agents.c.id == id, agents.c.project == agent.project)
    if not connection.execute(own.values(info=info, seen_at=agent.seen_at)).rowcount:
        insert_if_absent(connection, agents, **vars(agent))
        if get_agent(connection, id).project != agent.project:
            raise Conflict(f"project: agent {id!r} exists with another project")
        for other in list_agents(connection, agent.project):
            is_replaced = other.info["name"] == info["name"] and not other.is_alive
            if is_replaced or other.seen_at < agent.seen_at - _FORGOTTEN_AFTER:
                forget(connection, other)
    return agent


def forget(connection: Connection, agent: Agent) -> None:
    connection.execute(delete(agents).where(agents.c.id == agent.id))
