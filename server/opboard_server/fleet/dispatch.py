"""Lends shares to agents, and takes them back.

Only its run can say that a share is finished, and a run keeps each case's first result. So neither an agent's word
nor a late answer can do harm, and a share may be handed on at any time.
"""

import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from opboard.jobs import ACTIVE, PATIENCE_S, JobRequest, JobState, Lease
from opboard_server.database import lock
from opboard_server.errors import Conflict
from opboard_server.fleet.agents import Agent, list_agents
from opboard_server.fleet.shares import Share, match
from opboard_server.schema import jobs, projects, runs, shares

MOST_ACTIVE_JOBS = 1000
MOST_LOSSES = 5


def lock_fleet(connection: Connection, project: str) -> None:
    """Take it before changing any of a project's agents, jobs or schedules."""
    lock(connection, f"fleet of {project}")


def lease_for(connection: Connection, agent: Agent) -> Lease | None:
    """The share that the agent holds, which is found without reading the queue, or else the oldest that it can take."""
    held = (jobs.c.state == "running", shares.c.state == "running", shares.c.agent_id == agent.id)
    if row := connection.execute(select(jobs.c.request, shares).join_from(jobs, shares).where(*held)).first():
        fields = row._asdict()
        request = fields.pop("request")
        return Share(**fields).terms(request)
    return Dispatch(connection, agent.project).lend(agent)


class Dispatch:
    """A project's active jobs, for the length of one write transaction."""

    def __init__(self, connection: Connection, project: str) -> None:
        lock_fleet(connection, project)
        self._connection, self._project = connection, project
        active = (jobs.c.project == project, jobs.c.state.in_(ACTIVE))
        rows = connection.execute(select(jobs).where(*active).order_by(jobs.c.id)).all()
        self._requests: dict[int, JobRequest] = {row.id: row.request for row in rows}
        self._states: dict[int, JobState] = {row.id: row.state for row in rows}
        self._shares: dict[int, list[Share]] = defaultdict(list)
        for row in connection.execute(select(shares).join(jobs).where(*active).order_by(shares.c.id)).mappings():
            self._shares[row["job_id"]].append(Share(**row))
        self._agents = {agent.id: agent for agent in list_agents(connection, project)}
        self._live = [agent for agent in self._agents.values() if agent.is_alive]

    def is_active(self, job_id: int | None) -> bool:
        return job_id in self._requests and self._states[job_id] in ACTIVE

    def submit(self, request: JobRequest, who: str) -> int:
        if len(self._requests) >= MOST_ACTIVE_JOBS:
            raise Conflict(f"project: it has {MOST_ACTIVE_JOBS:,} jobs that have not ended; cancel some")
        values = {"project": self._project, "request": request, "created_by": who, "created_at": datetime.now(UTC)}
        id: int = self._connection.execute(insert(jobs).values(state="queued", **values).returning(jobs.c.id)).one().id
        self._requests[id], self._states[id] = request, "queued"
        for backend in dict.fromkeys(request["backends"]):
            self._add(Share(id, backend))
        self._review(id)
        return id

    def cancel(self, job_id: int) -> None:
        if self.is_active(job_id):
            for share in self._shares[job_id]:
                if share.state in ACTIVE:
                    self._change(share, state="cancelled")
            self._set_state(job_id, "cancelled")

    def lend(self, agent: Agent) -> Lease | None:
        for share in self._in_state("queued"):
            request = self._requests[share.job_id]
            if agent.id in share.failed_on or not match(share, request, [agent]).agents:
                continue
            if share.run_id is None:
                self._split(share, match(share, request, self._live).agents)
                return self.lend(agent)
            if share.pin is None:
                self._pin(share, agent)
            holder = {"agent_id": agent.id, "agent_name": agent.info["name"], "lease": uuid.uuid4().hex}
            self._change(share, state="running", unmatched=None, unmatched_since=None, **holder)
            self._set_state(share.job_id, "running")
            return share.terms(request)
        return None

    def end_lease(self, agent: Agent, lease: str, error: str | None) -> None:
        share = self._held_by(agent)
        if share and share.lease == lease:
            if error:
                self._take_back(share, error=f"{share.agent_name}: {error}", failed_on=[*share.failed_on, agent.id])
            else:
                self._lose(share, "did not deliver all of its results")

    def release(self, agent: Agent) -> None:
        """The agent leaves, and its share is none the worse for that."""
        self._live = [other for other in self._live if other.id != agent.id]
        if share := self._held_by(agent):
            self._take_back(share)

    def review(self, listening_since: datetime) -> None:
        """Hand on the shares of dead agents. Silence counts only while the server could have heard them."""
        now = datetime.now(UTC)
        self._live = [one for one in self._agents.values() if max(one.seen_at, listening_since) + one.lease >= now]
        live = {agent.id for agent in self._live}
        for share in list(self._in_state("running")):
            if share.agent_id not in live:
                self._lose(share, "fell silent")
        for job_id in filter(self.is_active, self._requests):
            self._review(job_id)

    def _in_state(self, state: JobState) -> Iterator[Share]:
        return (share for id in self._requests for share in self._shares[id] if share.state == state)

    def _held_by(self, agent: Agent) -> Share | None:
        return next((share for share in self._in_state("running") if share.agent_id == agent.id), None)

    def _split(self, whole: Share, agents: list[Agent]) -> None:
        """One run for each kind of hardware, so that none of their series has a gap."""
        self._connection.execute(delete(shares).where(shares.c.id == whole.id))
        self._shares[whole.job_id].remove(whole)
        kinds = Counter(offer["hardware"] for agent in agents if (offer := agent.offer(whole.backend)))
        for hardware, count in kinds.items():
            shards = self._requests[whole.job_id].get("shards") or count
            run = Share(whole.job_id, whole.backend, hardware, f"job-{whole.job_id}-{uuid.uuid4().hex[:12]}")
            for shard in range(1, shards + 1):
                self._add(replace(run, shard=shard, shards=shards))

    def _pin(self, share: Share, agent: Agent) -> None:
        """A run's shards must all measure the same code."""
        offer = agent.offer(share.backend)
        assert offer
        pin = {"revision": agent.info["revision"], "branch": agent.info["branch"], "build": offer["build"]}
        for sibling in self._shares[share.job_id]:
            if sibling.run_id == share.run_id:
                self._change(sibling, pin=pin)

    def _lose(self, share: Share, what: str) -> None:
        losses = share.losses + 1
        error = f"{share.agent_name} {what} (try {losses} of {MOST_LOSSES})"
        self._take_back(share, losses=losses, error=error)

    def _take_back(self, share: Share, **values: Any) -> None:
        own = select(runs.c.finished_shards).join(projects).where(projects.c.name == self._project)
        if share.shard in (self._connection.scalar(own.where(runs.c.id == share.run_id)) or ()):
            self._change(share, state="finished")
        else:
            self._change(share, state="failed" if values.get("losses") == MOST_LOSSES else "queued", **values)
        self._review(share.job_id)

    def _review(self, job_id: int) -> None:
        request, now = self._requests[job_id], datetime.now(UTC)
        for share in self._shares[job_id]:
            if share.state != "queued":
                continue
            agents, why_none = match(share, request, self._live)
            since = (share.unmatched_since or now) if why_none else None
            is_overdue = since and (now - since).total_seconds() >= request.get("patience_s", PATIENCE_S)
            all_failed = agents and all(agent.id in share.failed_on for agent in agents)
            state = "failed" if is_overdue or all_failed else "queued"
            self._change(share, state=state, unmatched=why_none, unmatched_since=since)
        states = {share.state for share in self._shares[job_id]}
        if states.isdisjoint(ACTIVE):
            self._set_state(job_id, "failed" if "failed" in states else "finished")

    def _set_state(self, job_id: int, state: JobState) -> None:
        if self._states[job_id] == state:
            return
        self._states[job_id] = state
        ended_at = None if state in ACTIVE else datetime.now(UTC)
        self._connection.execute(update(jobs).where(jobs.c.id == job_id).values(state=state, ended_at=ended_at))
        if state in ("failed", "cancelled"):
            its_runs = runs.c.id.in_({share.run_id for share in self._shares[job_id]})
            self._connection.execute(update(runs).where(its_runs, runs.c.state == "open").values(state="abandoned"))

    def _add(self, share: Share) -> None:
        values = {name: value for name, value in vars(share).items() if name != "id"}
        share.id = self._connection.scalar(insert(shares).values(values).returning(shares.c.id))
        self._shares[share.job_id].append(share)

    def _change(self, share: Share, **values: Any) -> None:
        if changed := {name: value for name, value in values.items() if getattr(share, name) != value}:
            vars(share).update(changed)
            self._connection.execute(update(shares).where(shares.c.id == share.id).values(changed))
