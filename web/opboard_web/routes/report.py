"""The overview of some results files or test reports, as one HTML file that needs no server."""

import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import numpy as np

from opboard.errors import BadInput
from opboard.importers.staging import StagedRun
from opboard.models import RESULT_BATCH
from opboard_server.database import Database
from opboard_server.errors import Problem
from opboard_server.http import check_object
from opboard_server.matrix.latest import PASS, STANDINGS, WORST_FIRST
from opboard_server.projects.store import branches, list_projects
from opboard_server.results.ingest import add_results
from opboard_server.results.uploads import Batch
from opboard_server.runs.lifecycle import finish_shard, open_run
from opboard_server.runs.store import get_run
from opboard_web import failures, figures
from opboard_web.filter import Filter
from opboard_web.rendering import STATIC, plotly_script, render
from opboard_web.routes.grid import Grid
from opboard_web.routes.latest import Latest
from opboard_web.routes.overview import summaries

_MOST_DOTS = 100  # of each backend and dtype


def report(runs: Iterable[StagedRun]) -> str:
    """The runs go through a database of their own, so that a report says just what a server would."""
    with (
        tempfile.TemporaryDirectory(prefix="opboard-") as folder,
        closing(Database(f"sqlite:///{folder}/report.db")) as database,
    ):
        _store(database, list(runs))
        with database.read() as connection:
            sections = [
                _section(Latest(connection, project, branch, Filter(), ages=False))
                for project in list_projects(connection)
                for branch in branches(connection, project, most=10_000)
            ]
            return render("report.html", sections=sections, now=datetime.now(UTC), **_embedded())


def _embedded() -> dict[str, str]:
    return {
        "styles": "".join((STATIC / f"{name}.css").read_text("utf-8") for name in ("base", "parts", "matrix")),
        "plotly": plotly_script().read_text("utf-8"),
        "plots_script": (STATIC / "plots.js").read_text("utf-8"),
        "nonce": secrets.token_hex(16),
    }


def _store(database: Database, runs: list[StagedRun]) -> None:
    with database.write() as connection:
        for run in runs:
            header = run.header
            try:
                check_object(header.info.get("environment") or {}, "environment")
                open_run(connection, header.id, header.info)
                add_results(connection, get_run(connection, header.id), map(_batch, run.chunks()))
            except Problem as error:
                raise BadInput(f"run {header.id}: {error}") from None
        for run in runs:
            for shard in run.header.finishes() if run.header.is_complete_with(run.counts.total()) else ():
                finish_shard(connection, get_run(connection, run.header.id), shard)


def _batch(lines: bytes) -> Batch:
    results = RESULT_BATCH.validate_json(b'{"results":[%b]}' % b",".join(lines.splitlines()))["results"]
    for result in results:
        if evidence := result.get("evidence"):
            check_object(evidence, "evidence")
    return Batch.of(results)


def _dots(latest: Latest, array: str, measure: str) -> Iterator[figures.Point]:
    """An even sample of one of the columns' arrays, as points with that measure."""
    dtypes, dtype_of_cell = np.unique([dtype for _, dtype in latest.cases.cells], return_inverse=True)
    for column in latest.columns:
        cases, values = column.cases, getattr(column.cases, array)
        for number, dtype in enumerate(dtypes.tolist()):
            members = np.flatnonzero((dtype_of_cell[cases.cell] == number) & ~np.isnan(values))
            for at in members[figures.even_sample(values[members], _MOST_DOTS)].tolist():
                label, status = " ".join(latest.cases.keys[cases.ids[at]]), STANDINGS[cases.standing[at]]
                point = {"dtype": dtype, "label": label, "status": status, "link": None, measure: float(values[at])}
                yield point | latest.place(column)


def _section(latest: Latest) -> dict[str, Any]:
    wrong = latest.points([column.cases.standing != PASS for column in latest.columns])
    return {
        "project": latest.project.name,
        "branch": latest.branch,
        "backends": summaries(latest),
        "grid": Grid(latest, latest.cells),
        "runs": {run.id: run.public() for column in latest.columns for run in column.sources},
        "errors": figures.errors_by_dtype(_dots(latest, "budget", "budget_used"), "budget_used"),
        "times": figures.times_by_size(_dots(latest, "time", "time_ns")),
        "groups": failures.by_cause(wrong, WORST_FIRST),
    }
