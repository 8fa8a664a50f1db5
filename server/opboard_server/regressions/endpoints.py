from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from typing_extensions import TypedDict

from opboard.answers import Regression
from opboard.dtypes import canonical_dtype
from opboard.gate_report import Kind
from opboard.models import CaseName, Name, Segment
from opboard_server.access.guards import Reader, Writer
from opboard_server.database import lock
from opboard_server.http import Json, PathId, SmallBody, Store, takes
from opboard_server.paging import Page, Paged, Paging, paged
from opboard_server.projects.catalog import catalog
from opboard_server.projects.store import shown_branch
from opboard_server.regressions import store
from opboard_server.regressions.flaky import flaky_cases
from opboard_server.regressions.states import UNRESOLVED, State
from opboard_server.regressions.store import Cause
from opboard_server.regressions.triage import DECISION, Id, triage
from opboard_server.regressions.where import Where

router = APIRouter(tags=["regressions"])

_States = Annotated[list[State | Literal["all"]] | None, Query(description="Default: `open` and `acknowledged`.")]


class FlakyCase(TypedDict):
    op: str
    dtype: str
    case: str


def _where(
    caller: Reader,
    database: Store,
    project: Segment,
    state: _States = None,
    branch: Annotated[Name | None, Query(description="Default: the main branch.")] = None,
    backend: Name | None = None,
    hardware: Name | None = None,
    kind: Kind | None = None,
    cause: Id | None = None,
    run: Annotated[Segment | None, Query(description="The first bad run.")] = None,
    op: Name | None = None,
    dtype: Name | None = None,
    case: CaseName | None = None,
) -> Where:
    with database.read() as connection:
        found = caller.project(connection, project)
        branch = branch if cause or run else shown_branch(connection, found, branch)
        named = (
            catalog(connection, found.id).named(op, dtype and canonical_dtype(dtype), case)
            if op or dtype or case
            else None
        )
    states = () if "all" in (state or ()) else [one for one in state or UNRESOLVED if one != "all"]
    return Where(found.id, branch, states, backend, hardware, kind, cause, run, named)


Filtered = Annotated[Where, Depends(_where)]


@router.get("/regressions", response_model=Page[Regression])
def list_regressions(where: Filtered, database: Store, paging: Paged) -> Json:
    """A project's regressions, one for each series, the last to be found first."""
    with database.read() as connection:
        found = store.list_regressions(connection, where, paging.limit + 1, paging.after)
    return Json(paging.page(found, [regression["id"] for regression in found]))


@router.get("/regressions/{id}", response_model=Regression)
def get_regression(caller: Reader, database: Store, id: PathId) -> Json:
    with database.read() as connection:
        regression = store.get_regression(connection, id)
    caller.check_project(regression["project"])
    return Json(regression)


@router.get("/causes", response_model=Page[Cause])
def list_causes(where: Filtered, database: Store, paging: Annotated[Paging, paged(100)]) -> Json:
    """The causes of those regressions: what their cases share, the commits in question, and what else changed."""
    with database.read() as connection:
        found = store.list_causes(connection, where, paging.limit + 1, paging.after)
    return Json(paging.page(found, [cause["id"] for cause in found]))


@router.get("/causes/{id}", response_model=Cause)
def get_cause(caller: Reader, database: Store, id: PathId) -> Json:
    with database.read() as connection:
        cause = store.get_cause(connection, id)
    caller.check_project(cause["project"])
    return Json(cause)


@router.post("/causes/{id}/triage", response_model=Cause, openapi_extra=takes(DECISION))
def triage_cause(caller: Writer, database: Store, id: PathId, body: SmallBody) -> Json:
    """Acknowledge, mute, accept or reopen a cause, or link it to a ticket. The token's name is kept as who did it."""
    with database.write() as connection:
        project = caller.project(connection, store.get_cause(connection, id)["project"])
        lock(connection, f"analysis of {project.id}")
        triage(connection, id, caller.name, body.parse(DECISION))
        return Json(store.get_cause(connection, id))


@router.get("/runs/{id}/flaky", response_model=Page[FlakyCase])
def list_flaky_cases(caller: Reader, database: Store, id: Segment, paging: Paged) -> Json:
    """The cases that flipped three times or more in the 20 runs that end with this one."""
    with database.read() as connection:
        keys = flaky_cases(connection, caller.run(connection, id))
    places = paging.part(len(keys))
    return Json(paging.page([dict(zip(("op", "dtype", "case"), keys[at], strict=True)) for at in places], places))
