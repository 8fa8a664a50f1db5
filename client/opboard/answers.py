"""What the server answers, as plain dicts: its reference is made from these. A newer server may add fields."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import WithJsonSchema
from typing_extensions import TypedDict

from opboard.gate_report import Finding
from opboard.models import Measure, Result, Selection, Status

RunState = Literal["open", "analysing", "finished", "abandoned"]
Standing = Status | Literal["missing"]
# The most urgent first. A cause has the first state that any of its regressions has.
RegressionState = Literal[
    "open", "acknowledged", "muted", "accepted", "flaky", "removed", "fixed", "superseded", "improved"
]
Time = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]  # ISO 8601, in UTC


class Project(TypedDict):
    name: str
    main_branch: str | None


class Run(TypedDict):
    """A run. `committed_at` defaults to `started_at`, and that to the time of its arrival."""

    id: str
    project: str
    backend: str
    hardware: str
    revision: str
    branch: str
    suite: str | None
    selection: Selection | None
    shards: int
    finished_shards: list[int]
    base_revision: str | None
    committed_at: Time
    started_at: Time
    updated_at: Time
    finished_at: Time | None
    state: RunState
    planned: int | None
    counts: dict[Status, int]
    environment: dict[str, Any]


class Point(Result):
    """A result in a case's history."""

    run: str
    backend: str
    hardware: str
    branch: str
    revision: str
    committed_at: Time
    started_at: Time


class Cell(TypedDict):
    """One op and dtype on one backend and hardware. `status` is the worst of its cases', and `run` gave it."""

    op: str
    dtype: str
    backend: str
    hardware: str
    status: Standing
    counts: dict[Standing, int]
    run: str
    max_ulp_error: NotRequired[Measure]
    budget_used: NotRequired[Measure]


class Difference(Finding):
    worse: bool


class Regression(Finding):
    """A lasting change in one series. `run` is the first that shows it; `before` and `after` are in `measure`."""

    id: int
    cause: int  # shared by those that broke together
    state: RegressionState
    project: str
    backend: str
    hardware: str
    branch: str
    suite: str | None
    run: str
    revision: str
    last_good_run: str | None
    last_good_revision: str | None
    closed_run: str | None
    muted_until: Time | None
