import asyncio
from bisect import bisect_right
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import Annotated

from fastapi import APIRouter, Query, Request

from opboard.answers import Point
from opboard.dtypes import canonical_dtype
from opboard.models import RESULT_BATCH, CaseName, Name, Result, Segment, Status
from opboard_server.access.guards import Caller, Reader, Writer
from opboard_server.database import Database
from opboard_server.http import MAX_BODY_BYTES, Body, Json, Store, read_body, takes
from opboard_server.paging import Page, Paged, Paging, paged
from opboard_server.projects.store import shown_branch
from opboard_server.results import history, store
from opboard_server.results.ingest import Receipt, add_results
from opboard_server.results.uploads import read_batches
from opboard_server.runs.store import lock_run

router = APIRouter(tags=["results"])

_MOST_IN_MEMORY = 2**20  # bytes


@router.post("/runs/{id}/results", response_model=Receipt, openapi_extra=takes(RESULT_BATCH))
async def post_results(caller: Writer, database: Store, id: Segment, request: Request) -> Json:
    """Store results, gzipped or not: all or nothing, and on disk by the answer. A case's first result stands."""
    # However many uploads wait their turn, they wait on disk.
    with SpooledTemporaryFile(_MOST_IN_MEMORY) as file:
        body = await read_body(request, MAX_BODY_BYTES, file)
        receipt = await asyncio.wrap_future(request.app.state.uploads.submit(_ingest, caller, database, id, body))
    request.app.state.metrics.results.inc(receipt["stored"])
    return Json(receipt)


def _ingest(caller: Caller, database: Database, run_id: str, body: Body) -> Receipt:
    batches = read_batches(body)
    first = next(batches)  # for most bodies the only one, so that parsing holds no lock
    with database.write() as connection:
        run = lock_run(connection, run_id)
        caller.check_project(run.project)
        return add_results(connection, run, chain([first], batches))


@router.get("/runs/{id}/results", response_model=Page[Result])
def list_results(
    caller: Reader,
    database: Store,
    paging: Paged,
    id: Segment,
    op: Annotated[tuple[Name, ...], Query()] = (),
    dtype: Annotated[tuple[Name, ...], Query()] = (),
    status: Annotated[tuple[Status, ...], Query()] = (),
    case: Annotated[tuple[CaseName, ...], Query()] = (),
) -> Json:
    """A run's results, as they were sent. Each filter may be repeated."""
    with database.read() as connection:
        run = caller.run(connection, id)
        ids = store.find_cases(connection, run, op, list(map(canonical_dtype, dtype)), status, case)
        ids = ids if paging.after is None else ids[bisect_right(ids, paging.after) :]
        return Json(paging.page(store.read_results(connection, run, ids[: paging.limit]), ids))


@router.get("/history", response_model=Page[Point])
def get_history(
    caller: Reader,
    database: Store,
    paging: Annotated[Paging, paged(100)],
    project: Segment,
    op: Name,
    dtype: Name,
    case: CaseName,
    backend: Name | None = None,
    hardware: Name | None = None,
    branch: Annotated[Name | None, Query(description="Default: the main branch.")] = None,
    runs: Annotated[int | None, Query(ge=1, lt=2**31, description="Only each backend's and suite's last runs.")] = None,
) -> Json:
    """A case's results on one branch, oldest first: by `committed_at`, then `started_at`."""
    with database.read() as connection:
        found = caller.project(connection, project)
        id = history.case_id(connection, found.id, (op, canonical_dtype(dtype), case))
        where = {"branch": shown_branch(connection, found, branch), "backend": backend, "hardware": hardware}
        return Json(history.history_page(connection, found.id, id, paging, runs, **where))
