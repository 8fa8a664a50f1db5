"""What the server answers, as plain dicts. Times are ISO 8601 text, and a newer server may add fields."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from opboard.models import Result, Selection, Status

RunState = Literal["open", "analysing", "finished", "abandoned"]
RegressionKind = Literal["status", "accuracy", "time", "missing"]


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


class Difference(TypedDict):
    """`op`, `dtype` and `case` are None where the whole run changed."""

    kind: str
    op: str | None
    dtype: str | None
    case: str | None
    before: Any
    after: Any


class Gate(TypedDict):
    verdict: Literal["pass", "fail", "incomplete"]
    findings: list[Difference]


class Regression(Difference):
    cause: str | int
    backend: str
    hardware: str
    run: str
    state: str
