from fastapi import APIRouter

from opboard.answers import Difference
from opboard.gate_report import EnvironmentChange, GateReport
from opboard.models import Segment
from opboard_server.access.guards import Reader
from opboard_server.gate import service
from opboard_server.http import Json, Store
from opboard_server.paging import Page, Paged

router = APIRouter(tags=["regressions"])


class Differences(Page[Difference]):
    total: int
    common: int
    time_ratio: float | None
    commits: str | None
    environment: list[EnvironmentChange]


@router.get("/runs/{id}/gate", response_model=GateReport)
def gate(caller: Reader, database: Store, id: Segment, base: Segment | None = None) -> Json:
    """Whether the run is worse than its base: by default the main branch's run at `base_revision`, or before it."""
    with database.read() as connection:
        head = caller.run(connection, id)
        return Json(service.gate(connection, head, caller.run(connection, base) if base else None))


@router.get("/compare", response_model=Differences)
def compare(caller: Reader, database: Store, base: Segment, head: Segment, paging: Paged) -> Json:
    """What differs between two runs, worst first. `time_ratio` is head over base, as a geometric mean."""
    with database.read() as connection:
        found = service.compare_runs(connection, caller.run(connection, base), caller.run(connection, head))
    places = paging.part(len(found.changes))
    items = found.differences(slice(places.start, places.stop))
    summary = {name: getattr(found, name) for name in ("common", "time_ratio", "commits", "environment")}
    return Json({**paging.page(items, places), "total": len(found.changes), **summary})
