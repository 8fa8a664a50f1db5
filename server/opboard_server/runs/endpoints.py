from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from opboard.answers import Run, RunState
from opboard.models import RUN_INFO, Name, Segment
from opboard_server.access.guards import Reader, Writer
from opboard_server.http import Json, SmallBody, Store, check_object, takes
from opboard_server.paging import Page, Paging, paged
from opboard_server.runs import lifecycle, store

router = APIRouter(tags=["runs"])


@with_config(ConfigDict(extra="forbid"))
class Finish(TypedDict, total=False):
    shard: Annotated[int, Field(ge=1)] | None


_FINISH = TypeAdapter(Finish)
_PATIENCE_S = 0.25


@router.put("/runs/{id}", response_model=Run, openapi_extra=takes(RUN_INFO))
def put_run(caller: Writer, database: Store, id: Segment, body: SmallBody) -> Json:
    """Open a run, or join it. Another project, backend, hardware, revision, branch, suite or shard count is a 409."""
    info = body.parse(RUN_INFO)
    caller.check_project(info["project"])
    check_object(info.get("environment") or {}, "environment")
    with database.write() as connection:
        run = lifecycle.open_run(connection, id, info)
    return Json(run.public())


@router.post("/runs/{id}/finish", response_model=Run, openapi_extra=takes(_FINISH))
def finish_run(caller: Writer, database: Store, id: Segment, body: SmallBody, request: Request) -> Json:
    """End a run, or one of its shards, counted from 1. The run is `analysing` for a moment, then `finished`."""
    shard = body.parse(_FINISH).get("shard")
    with database.write() as connection:
        run = store.lock_run(connection, id)
        caller.check_project(run.project)
        lifecycle.finish_shard(connection, run, shard)
        run = store.get_run(connection, id)
    request.app.state.finisher.wake()
    return Json(run.public())


@router.get("/runs/{id}", response_model=Run)
def get_run(caller: Reader, database: Store, id: Segment, request: Request) -> Json:
    """A run, its state, and its results counted by status. While it is `analysing`, the answer waits a moment."""

    def read() -> store.Run:
        with database.read() as connection:
            return caller.run(connection, id)

    finished, run = request.app.state.finisher.next_finished, read()
    # Answering a caller who asks in a loop would halve the speed of the analysis that it waits for.
    if run.state == "analysing" and finished.wait(_PATIENCE_S):
        run = read()
    return Json(run.public())


@router.get("/runs", response_model=Page[Run])
def list_runs(
    caller: Reader,
    database: Store,
    paging: Annotated[Paging, paged(100)],
    project: Segment,
    branch: Name | None = None,
    backend: Name | None = None,
    hardware: Name | None = None,
    suite: Name | None = None,
    revision: Name | None = None,
    state: RunState | None = None,
) -> Json:
    """A project's runs, the last to arrive first."""
    where = {"branch": branch, "backend": backend, "hardware": hardware, "suite": suite, "revision": revision}
    with database.read() as connection:
        project_id = caller.project(connection, project).id
        found = store.list_runs(connection, project_id, paging.limit + 1, paging.after, state=state, **where)
    return Json(paging.page([run.public() for run in found], [run.key for run in found]))
