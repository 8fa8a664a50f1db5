"""What differs between two runs, revisions, backends or kinds of hardware?"""

from collections import Counter
from typing import Any, Literal

import numpy as np
from fastapi import APIRouter, Response

from opboard.analysis.changes import as_finding
from opboard.analysis.compare import Comparison
from opboard.gate_report import KINDS
from opboard.models import Name, Segment
from opboard_server.database import Connection
from opboard_server.errors import Invalid
from opboard_server.gate.service import compare_runs
from opboard_server.projects.catalog import catalog
from opboard_server.projects.store import Project, shown_branch
from opboard_server.runs.naming import find_pair
from opboard_server.runs.store import Run, complete_runs, list_runs, run_before
from opboard_web import figures, links
from opboard_web.routes.masks import Mask, allowed_cases
from opboard_web.routes.visit import Visit, go_to

router = APIRouter()

Measure = Literal["max_ulp_error", "max_abs_error", "budget_used"]
_ROWS = 50
_MOST_DOTS = 300  # of each kind in a plot
_OFFERED = 60  # recent runs


@router.get("/compare")
def compare(
    visit: Visit,
    project: Segment | None = None,
    base: Name | None = None,
    head: Name | None = None,
    error: Measure | None = None,
) -> Response:
    filter = visit.filter("op", "dtype", "case", "kind")
    with visit.database.read() as connection:
        if not (project or head or base):
            return go_to("/")
        found = visit.caller.project(connection, project or visit.caller.run(connection, head or base or "").project)
        branch = shown_branch(connection, found)
        latest = complete_runs(connection, 1, project_id=found.id, branch=branch)
        if not (base and head):
            if visit.format:
                raise Invalid("base, head: name two runs")
            if pair := _suggestion(connection, found, branch, latest, head or base):
                return go_to(links.compare(base=pair[0].id, head=pair[1].id, q=visit.q))
            return visit.answer("no_comparison.html", {}, project=found.name)
        one, other = find_pair(connection, found.id, branch, base, head)
        if (one.id, other.id) != (base, head) and not visit.format:
            return go_to(links.compare(base=one.id, head=other.id, q=visit.q, error=error))

        comparison = compare_runs(connection, one, other)
        wanted = allowed_cases(catalog(connection, found.id), filter)
        offered = {run.key: run for run in (*latest, *list_runs(connection, found.id, _OFFERED, None), one, other)}

    kinds = {kind for kind in KINDS if filter.allows("kind", kind)}
    changes = [c for c in comparison.changes if c.kind in kinds and (c.case is None or wanted[c.case])]

    def rows(most: int | None = None) -> list[dict[str, Any]]:
        return [{**as_finding(change, comparison.cases), "worse": change.worse} for change in changes[:most]]

    chosen = wanted[comparison.ids]
    has_ulp = not np.isnan(comparison.pairs["max_ulp_error"]).all()
    measure = error or ("max_ulp_error" if has_ulp else "max_abs_error")
    ratios = np.log(np.divide(*comparison.pairs["time_ns"][::-1, chosen], dtype=np.float64))
    ratios = ratios[np.isfinite(ratios)]
    return visit.answer(
        "compare.html",
        {"differences": rows, "environment": lambda: comparison.environment},
        project=found.name,
        base=one.public(),
        head=other.public(),
        offered=[run.public() for run in sorted(offered.values(), key=lambda run: run.order, reverse=True)],
        differences=rows(visit.rows or _ROWS),
        total=len(changes),
        by_direction=Counter(change.worse for change in changes),
        common=comparison.common,
        timed=len(ratios),
        time_ratio=float(np.exp(ratios.mean())) if len(ratios) else None,
        commits=comparison.commits,
        changed=comparison.environment,
        measure=measure,
        plots={
            "errors": _scatter(comparison, other, chosen, measure, "accuracy"),
            "times": _scatter(comparison, other, chosen, "time_ns", "time"),
        },
        live=not (one.is_complete and other.is_complete),
    )


def _suggestion(
    connection: Connection, project: Project, branch: str, latest: list[Run], named: str | None
) -> tuple[Run, Run] | None:
    """The named run, or the latest, against the one before it; failing that, against its nearest neighbour."""
    head = find_pair(connection, project.id, branch, named, named)[1] if named else latest[-1] if latest else None
    if head is None:
        return None
    others = [run for run in latest if run.key != head.key]
    nearest = max(others, key=lambda run: (run.suite == head.suite, run.backend == head.backend), default=None)
    base = run_before(connection, head) or nearest
    return (base, head) if base else None


def _scatter(comparison: Comparison, head: Run, chosen: Mask, measure: str, kind: str) -> figures.Figure | None:
    usable = chosen & ~np.isnan(comparison.pairs[measure]).any(axis=0)
    ids, (before, after) = comparison.ids[usable], comparison.pairs[measure][:, usable]
    changes = [change for change in comparison.changes if change.kind == kind]
    worse, better = (np.isin(ids, [c.case for c in changes if c.worse == bad and c.case is not None]) for bad in (1, 0))
    points = []
    for verdict, members in (("no real difference", ~worse & ~better), ("better", better), ("worse", worse)):
        for at in np.flatnonzero(members)[figures.even_sample(after[members], _MOST_DOTS)].tolist():
            op, dtype, case = comparison.cases.keys[ids[at]]
            link = links.case(head.project, {"op": op, "dtype": dtype, "case": case}, run=head.id)
            values = {"base": float(before[at]), "head": float(after[at])}
            points.append({"label": f"{op} {dtype} {case}", "place": verdict, "link": link, **values})
    return figures.base_against_head(points, measure)
