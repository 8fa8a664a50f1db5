"""What the server answers, as plain dicts. Times are ISO 8601 text, and a newer server may add fields."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from opboard.gate_report import Finding
from opboard.models import Result, Selection, Status

RunState = Literal["open", "analysing", "finished", "abandoned"]


class Project(TypedDict):
    name: str
    main_branch: str | None


class Run(TypedDict):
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
    committed_at: str
    started_at: str
    finished_at: str | None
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
    committed_at: str
    started_at: str


class Cell(TypedDict):
    """The worst latest status of an op's cases in one dtype, on one backend and hardware."""

    op: str
    dtype: str
    backend: str
    hardware: str
    status: str
    counts: dict[str, int]
    run: str
    max_ulp_error: NotRequired[float]
    budget_used: NotRequired[float]


class Difference(Finding):
    worse: bool


class Regression(Finding):
    """A lasting change in one series. `run` is the first that shows it."""

    id: int
    cause: int  # shared by those that broke together
    state: str
    backend: str
    hardware: str
    branch: str
    run: str
    revision: str
    last_good_run: str | None
    last_good_revision: str | None
