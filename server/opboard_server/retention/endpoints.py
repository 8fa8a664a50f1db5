from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from opboard.answers import RunState
from opboard.models import Moment, Name, Segment
from opboard_server.access.guards import Admin, Reader
from opboard_server.errors import Invalid
from opboard_server.http import Json, SmallBody, Store, takes
from opboard_server.retention.deletion import Deleted, delete_runs
from opboard_server.retention.policy import RETENTION, Retention, retention_days, set_retention
from opboard_server.runs.store import matching
from opboard_server.schema import runs

router = APIRouter(tags=["retention"])

_EQUAL = ("branch", "backend", "hardware", "suite", "revision", "state")


# A body and not a query, where a misspelt filter would be ignored and far too much deleted.
@with_config(ConfigDict(extra="forbid"))
class Deletion(TypedDict, total=False):
    ids: Annotated[list[Segment], Field(min_length=1, max_length=10_000)]
    branch: Name
    backend: Name
    hardware: Name
    suite: Name
    revision: Name
    state: RunState
    before: Moment  # compared with `started_at`
    force: bool
    dry_run: bool


_DELETION = TypeAdapter(Deletion)


@router.post("/projects/{project}/delete-runs", response_model=Deleted, openapi_extra=takes(_DELETION))
def delete_matching_runs(caller: Admin, database: Store, project: Segment, body: SmallBody, request: Request) -> Json:
    """Delete the runs that match every filter. Those that regressions refer to are kept, unless `force` is true."""
    with database.read() as connection:
        project_id = caller.project(connection, project).id
    wanted = body.parse(_DELETION)
    conditions = matching(**{name: str(value) for name, value in wanted.items() if name in _EQUAL})
    conditions += [runs.c.id.in_(wanted["ids"])] if "ids" in wanted else []
    conditions += [runs.c.started_at < wanted["before"]] if "before" in wanted else []
    if not conditions:
        raise Invalid(f"say which runs to delete, by at least one of ids, {', '.join(_EQUAL)} and before")
    force, dry_run = wanted.get("force", False), wanted.get("dry_run", False)
    answer = delete_runs(database, project_id, *conditions, force=force, dry_run=dry_run)
    request.app.state.finisher.wake()
    return Json(answer)


@router.get("/projects/{project}/retention", response_model=Retention)
def get_retention(caller: Reader, database: Store, project: Segment) -> Json:
    with database.read() as connection:
        return Json({"days": retention_days(connection, caller.project(connection, project))})


@router.put("/projects/{project}/retention", response_model=Retention, openapi_extra=takes(RETENTION))
def put_retention(caller: Admin, database: Store, project: Segment, body: SmallBody) -> Json:
    """Have runs deleted this many days after their last upload; null keeps them for good."""
    retention = body.parse(RETENTION)
    with database.write() as connection:
        set_retention(connection, caller.project(connection, project), retention["days"])
    return Json(retention)
