"""Jobs and agents as they travel. A job names cases that an agent already has: never code, paths or arguments."""

from typing import Annotated, Literal, NotRequired

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints, TypeAdapter, with_config
from typing_extensions import TypedDict

from opboard.models import MAX_MESSAGE, Name, Segment, Selection, Status

PATIENCE_S = 3600.0

JobState = Literal["queued", "running", "finished", "failed", "cancelled"]
ACTIVE: tuple[JobState, ...] = ("queued", "running")


def is_commit_hash(text: str) -> bool:
    return 7 <= len(text) <= 64 and set(text) <= set("0123456789abcdef")


def _commit_hash(text: str) -> str:
    if not is_commit_hash(text):
        raise ValueError("must be a commit hash: 7 to 64 digits from 0-9 and a-f")
    return text


CommitHash = Annotated[str, AfterValidator(_commit_hash), Field(json_schema_extra={"pattern": "^[0-9a-f]{7,64}$"})]


def is_revision(has: str, wanted: str) -> bool:
    return has == wanted or (is_commit_hash(wanted) and is_commit_hash(has) and has.startswith(wanted))


@with_config(ConfigDict(extra="forbid"))
class JobRequest(TypedDict):
    """The body of `POST /jobs`."""

    project: Segment
    suite: Segment
    backends: Annotated[list[Name], Field(min_length=1, max_length=32)]
    selection: NotRequired[Selection | None]
    hardware: NotRequired[Name | None]  # absent: each kind that has the backend
    revision: NotRequired[CommitHash | None]  # absent: what the agents have
    branch: NotRequired[Name | None]
    shards: NotRequired[Annotated[int, Field(ge=1, le=256)] | None]  # absent: one for each matching agent
    timing: NotRequired[bool]
    patience_s: NotRequired[Annotated[float, Field(ge=0, le=30 * 86400)]]  # with no agent that matches


@with_config(ConfigDict(extra="forbid"))
class Offer(TypedDict):
    """A backend that an agent can run."""

    backend: Name
    hardware: Name
    build: Name  # a digest of its libraries' versions


@with_config(ConfigDict(extra="forbid"))
class AgentInfo(TypedDict):
    """The body of `PUT /agents/{id}`."""

    project: Segment
    name: Name
    offers: Annotated[list[Offer], Field(min_length=1, max_length=100)]
    suites: Annotated[list[Segment], Field(min_length=1, max_length=100)]
    revision: Name
    branch: Name
    prepares: bool  # whether it can get to another revision
    lease_s: Annotated[float, Field(ge=1, le=86400)]  # after this much silence it counts as dead


class Lease(TypedDict):
    """A share of a job, lent to one agent."""

    id: str
    job: int
    run: str
    suite: str
    selection: Selection | None
    backend: str
    hardware: str
    shard: int
    shards: int
    revision: str
    branch: str | None
    timing: bool


@with_config(ConfigDict(extra="forbid"))
class LeaseEnd(TypedDict):
    lease: Name
    error: NotRequired[Annotated[str, StringConstraints(max_length=MAX_MESSAGE)] | None]


class Share(TypedDict):
    """One shard of one run. Until an agent matches, it stands for its whole backend."""

    backend: str
    hardware: str | None
    run: str | None
    shard: int
    shards: int
    state: JobState
    agent: str | None
    problem: str | None


class JobRun(TypedDict):
    id: str
    backend: str
    hardware: str
    revision: str
    planned: int | None
    counts: dict[Status, int]


class Job(JobRequest):
    id: int
    state: JobState
    problem: str | None  # why it waits for an agent that matches, or why it failed
    created_by: str
    created_at: str
    ended_at: str | None
    shares: list[Share]
    runs: list[JobRun]


JOB_REQUEST = TypeAdapter(JobRequest)
AGENT_INFO = TypeAdapter(AgentInfo)
LEASE_END = TypeAdapter(LeaseEnd)
