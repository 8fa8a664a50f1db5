"""What happened in this run? And the list of runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from fastapi import APIRouter, Response

from opboard.models import Result, Segment
from opboard_server.database import Connection
from opboard_server.gate.service import gate
from opboard_server.matrix.latest import PASS, STANDINGS, WORST_FIRST
from opboard_server.projects.catalog import catalog
from opboard_server.projects.store import get_project, main_branch
from opboard_server.regressions.store import list_causes
from opboard_server.regressions.where import Where
from opboard_server.results.store import read_results, read_snapshot
from opboard_server.runs.store import Run, list_runs, run_before
from opboard_web import failures
from opboard_web.filter import Filter
from opboard_web.routes.masks import allowed_cases, allowed_standings
from opboard_web.routes.visit import Visit

router = APIRouter()

_ROWS = 50
_MOST_GROUPED = 1500  # results whose messages are read for one view
_MOST_SEARCHED = 5000  # runs
_RANK = np.array([WORST_FIRST.index(standing) for standing in STANDINGS])
_RUN_KEYS = ("backend", "hardware", "branch", "suite", "revision", "state")


def _worst_first(connection: Connection, run: Run, filter: Filter) -> tuple[list[int], int]:
    """The ids of the run's cases that pass the filter, and how many at the front did not pass."""
    snapshot = read_snapshot(connection, run)
    chosen = allowed_cases(catalog(connection, run.project_id), filter)[snapshot.ids]
    chosen &= allowed_standings(filter)[snapshot.status]
    status = snapshot.status[chosen]
    order = np.lexsort((-snapshot.budget_used[chosen], _RANK[status]))
    return snapshot.ids[chosen][order].tolist(), int((status != PASS).sum())


@router.get("/runs/{id}")
def run_page(visit: Visit, id: Segment) -> Response:
    filter = visit.filter("op", "dtype", "case", "status")
    with visit.database.read() as connection:
        run = visit.caller.run(connection, id)
        ids, not_passing = _worst_first(connection, run, filter)
        shown, grouped = visit.rows or _ROWS, min(not_passing, _MOST_GROUPED)
        results: list[Result] = read_results(connection, run, ids[: max(shown, grouped)])
        previous = run_before(connection, run)
        on_branch = run.state == "finished" and run.branch != main_branch(
            connection, get_project(connection, run.project)
        )
        return visit.answer(
            "run.html",
            {
                "results": lambda: read_results(connection, run, ids),
                "environment": lambda: ({"key": key, "value": value} for key, value in run.environment.items()),
            },
            project=run.project,
            run=run.public(),
            previous=previous and previous.id,
            gate=gate(connection, run) if on_branch else None,
            causes=list_causes(connection, Where(run.project_id, run.branch, (), run=run.id), _ROWS),
            groups=failures.by_cause(results[:grouped], WORST_FIRST),
            ungrouped=not_passing - grouped,
            results=results[:shown],
            matching=len(ids),
            live=run.state in ("open", "analysing"),
        )


@router.get("/p/{project}/runs")
def runs_page(visit: Visit, project: Segment) -> Response:
    filter = visit.filter(*_RUN_KEYS)
    shown = visit.rows or _ROWS
    with visit.database.read() as connection:
        project_id = visit.caller.project(connection, project).id

        def matching(most_searched: float) -> Iterator[dict[str, Any]]:
            before, searched = None, 0
            while searched < most_searched and (found := list_runs(connection, project_id, 200, before)):
                yield from (run for run in map(Run.public, found) if filter.allows_row(run, *_RUN_KEYS))
                before, searched = found[-1].key, searched + len(found)

        runs = [run for _, run in zip(range(shown + 1), matching(max(_MOST_SEARCHED, shown)), strict=False)]
        return visit.answer(
            "runs.html",
            {"runs": lambda: matching(float("inf"))},
            project=project,
            runs=runs[:shown],
            has_more=len(runs) > shown,
            searched=_MOST_SEARCHED,
            live=any(run["state"] in ("open", "analysing") for run in runs),
        )
