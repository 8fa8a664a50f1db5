"""A job's shares, and which agents may take one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from opboard.jobs import JobRequest, JobState, Lease, is_commit_hash, is_revision
from opboard_server.fleet.agents import Agent


@dataclass
class Share:
    job_id: int
    backend: str
    hardware: str | None = None  # None until an agent matches: it is then split by hardware and into shards
    run_id: str | None = None
    shard: int = 1
    shards: int = 1
    state: JobState = "queued"
    pin: dict[str, str] | None = None  # the revision, branch and build of the first agent to work on its run
    agent_id: str | None = None
    agent_name: str | None = None
    lease: str | None = None
    losses: int = 0  # leases that ended with neither its results nor an error
    failed_on: list[str] = field(default_factory=list)  # agents' ids
    error: str | None = None
    unmatched: str | None = None  # why no agent can take it
    unmatched_since: datetime | None = None
    id: int | None = None

    @property
    def problem(self) -> str | None:
        return (self.unmatched or self.error) if self.state in ("queued", "failed") else None

    def terms(self, request: JobRequest) -> Lease:
        assert self.lease and self.run_id and self.hardware and self.pin
        revision = request.get("revision")
        return {
            "id": self.lease,
            "job": self.job_id,
            "run": self.run_id,
            "suite": request["suite"],
            "selection": request.get("selection"),
            "backend": self.backend,
            "hardware": self.hardware,
            "shard": self.shard,
            "shards": self.shards,
            "revision": revision or self.pin["revision"],
            "branch": request.get("branch") if revision else self.pin["branch"],
            "timing": request.get("timing", True),
        }


class Match(NamedTuple):
    agents: list[Agent]
    why_none: str | None


def match(share: Share, request: JobRequest, live: Sequence[Agent]) -> Match:
    """The agents that can take the share, or the first demand that leaves none."""
    agents, met = list(live), list[str]()
    if not agents:
        return Match([], f"no agent of project {request['project']} is connected")
    for words, holds in _demands(share, request):
        met.append(words)
        if not (agents := list(filter(holds, agents))):
            return Match([], f"no connected agent has {', and '.join(met)}")
    return Match(agents, None)


def _demands(share: Share, request: JobRequest) -> list[tuple[str, Callable[[Agent], bool]]]:
    def offers(agent: Agent, **wanted: str) -> bool:
        offer = agent.offer(share.backend)
        return offer is not None and wanted.items() <= offer.items()

    def reaches(agent: Agent, revision: str) -> bool:
        return is_revision(agent.info["revision"], revision) or (agent.info["prepares"] and is_commit_hash(revision))

    pin = share.pin or {}
    demands: list[tuple[str, Callable[[Agent], bool]]] = [(f"backend {share.backend}", offers)]
    if hardware := share.hardware or request.get("hardware"):
        demands.append((f"hardware {hardware}", lambda agent: offers(agent, hardware=hardware)))
    demands.append((f"suite {request['suite']}", lambda agent: request["suite"] in agent.info["suites"]))
    if revision := request.get("revision") or pin.get("revision"):
        demands.append((f"revision {revision}", lambda agent: reaches(agent, revision)))
    elif branch := request.get("branch"):
        demands.append((f"branch {branch}", lambda agent: agent.info["branch"] == branch))
    if build := pin.get("build"):
        words = "the library versions that the run began with"
        demands.append((words, lambda agent: agent.info["prepares"] or offers(agent, build=build)))
    return demands
