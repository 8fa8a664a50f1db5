"""What needs me?"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import Field, TypeAdapter

from opboard.answers import Regression
from opboard.gate_report import KINDS, Kind
from opboard.models import Segment
from opboard_server.access.guards import Writer
from opboard_server.database import Connection, lock
from opboard_server.errors import NotFound
from opboard_server.http import Form, PathId, Store
from opboard_server.projects.catalog import catalog
from opboard_server.projects.store import Project, branches, main_branch, shown_branch
from opboard_server.regressions import store
from opboard_server.regressions.states import STATES, UNRESOLVED, State
from opboard_server.regressions.store import Cause
from opboard_server.regressions.triage import DECISION, triage
from opboard_server.regressions.where import Where
from opboard_web import links
from opboard_web.filter import Filter
from opboard_web.routes.masks import allowed_cases
from opboard_web.routes.visit import Visit, checked, go_to, own_page

router = APIRouter()

Shelf = Literal["open", "aside", "closed", "improved"]
_SHELVES: dict[Shelf, tuple[State, ...]] = {
    "open": UNRESOLVED,
    "aside": ("muted", "accepted", "flaky", "removed"),
    "closed": ("fixed", "superseded"),
    "improved": ("improved",),
}
_Id = Annotated[int | None, Query(ge=1, lt=2**31)]
_DAYS: TypeAdapter[dict[str, float]] = TypeAdapter(dict[str, Annotated[float, Field(gt=0, le=3660)]])
_CAUSES, _MEMBERS, _MEMBERS_ALONE = 15, 5, 200


@router.get("/p/{project}/regressions")
def regressions(visit: Visit, project: Segment, state: Shelf = "open", cause: _Id = None, done: _Id = None) -> Response:
    """`cause` shows that one alone, in any state. `done` is the one that was just triaged."""
    filter = visit.filter("op", "dtype", "case", "backend", "hardware", "kind")
    with visit.database.read() as connection:
        found = visit.caller.project(connection, project)
        branch = shown_branch(connection, found, visit.branch)
        if cause:
            branch = _own_cause(connection, found, cause)["branch"]
        where = _narrowed(connection, Where(found.id, branch, () if cause else _SHELVES[state], cause=cause), filter)
        shown = _CAUSES if cause else visit.rows or _CAUSES
        members = (visit.rows or _MEMBERS_ALONE) if cause else _MEMBERS
        causes = list(islice(_causes(connection, where, filter, shown + 1), shown + 1))
        kinds = {one["id"]: [kind for kind in one["kinds"] if filter.allows("kind", kind)] for one in causes[:shown]}
        listed = store.first_members(connection, where, kinds, members + 1)

        def every() -> Iterator[Regression]:
            before = None
            while rows := store.list_regressions(connection, where, 5000, before):
                yield from (one for one in rows if filter.allows_row(one, "backend", "hardware", "kind"))
                before = rows[-1]["id"]

        return visit.answer(
            "regressions.html",
            {"regressions": every, "causes": lambda: _causes(connection, where, filter, 200)},
            project=project,
            shown_branch=branch,
            main_branch=main_branch(connection, found),
            branches=branches(connection, found),
            shelf=state,
            alone=bool(cause),
            causes=[(one, listed[one["id"]]) for one in causes[:shown]],
            members=members,
            has_more=len(causes) > shown,
            done=done and _own_cause(connection, found, done),
        )


@router.post("/p/{project}/causes/{id}/triage")
def triage_cause(caller: Writer, database: Store, project: Segment, id: PathId, fields: Form) -> Response:
    decision: dict[str, Any] = {name: fields.get(name) for name in ("action", "reason", "ticket")}
    if "days" in fields:
        decision["until"] = datetime.now(UTC) + timedelta(days=checked(_DAYS, {"days": fields["days"]})["days"])
    with database.write() as connection:
        found = caller.project(connection, project)
        lock(connection, f"analysis of {found.id}")
        triage(connection, _own_cause(connection, found, id)["id"], caller.name, checked(DECISION, decision))
    return go_to(own_page(fields.get("next") or links.project(project, "regressions", cause=id)))


def _own_cause(connection: Connection, project: Project, id: int) -> Cause:
    cause = store.get_cause(connection, id)
    if cause["project"] != project.name:
        raise NotFound(f"there is no cause {id}")
    return cause


def _narrowed(connection: Connection, where: Where, filter: Filter) -> Where:
    kinds = [kind for kind in KINDS if filter.allows("kind", kind)]
    where = replace(where, kind=kinds[0]) if len(kinds) == 1 else where
    if not any(map(filter.has, ("op", "dtype", "case"))):
        return where
    wanted = allowed_cases(catalog(connection, where.project_id), filter)
    return replace(where, case_ids=np.flatnonzero(wanted).tolist())


def _causes(connection: Connection, where: Where, filter: Filter, step: int) -> Iterator[Cause]:
    before = None
    while found := store.list_causes(connection, where, min(step, 1000), before):
        for cause in found:
            has_kind = any(filter.allows("kind", kind) for kind in cause["kinds"])
            if has_kind and filter.allows_row(cause, "backend", "hardware"):
                yield cause
        before, step = found[-1]["id"], 200


def marks(connection: Connection, project: Project, branch: str, ids: list[int]) -> dict[str, set[Kind]]:
    """By run id, the kinds of regression that these cases first showed in it."""
    worse = [state for state in STATES if state != "improved"]
    return store.kinds_by_run(connection, Where(project.id, branch, worse, case_ids=ids))
