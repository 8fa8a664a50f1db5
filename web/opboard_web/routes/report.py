"""The overview of some results files, as one HTML file that needs no server."""

import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from opboard.errors import BadInput
from opboard.models import Result
from opboard.results_file import RunHeader, read_results_file
from opboard_server.database import Database
from opboard_server.errors import Problem
from opboard_server.http import check_object
from opboard_server.matrix.latest import PASS, WORST_FIRST
from opboard_server.projects.store import branches, list_projects
from opboard_server.results.ingest import add_results
from opboard_server.results.uploads import Batch
from opboard_server.runs.lifecycle import finish_shard, open_run
from opboard_server.runs.store import get_run
from opboard_web import failures
from opboard_web.filter import Filter
from opboard_web.rendering import STATIC, render
from opboard_web.routes.grid import Grid
from opboard_web.routes.latest import Latest
from opboard_web.routes.overview import summaries

_BATCH = 10_000


def report(files: Iterable[Path]) -> str:
    """The files go through a database of their own, so that a report says just what a server would."""
    with (
        tempfile.TemporaryDirectory(prefix="opboard-") as folder,
        closing(Database(f"sqlite:///{folder}/report.db")) as database,
    ):
        for file in files:
            try:
                _store(database, file)
            except Problem as error:
                raise BadInput(f"{file}: {error}") from None
        with database.read() as connection:
            sections = [
                _section(Latest(connection, project, branch, Filter(), ages=False))
                for project in list_projects(connection)
                for branch in branches(connection, project, most=10_000)
            ]
            styles = "".join((STATIC / f"{name}.css").read_text("utf-8") for name in ("base", "parts", "matrix"))
            return render("report.html", sections=sections, styles=styles, now=datetime.now(UTC))


def _store(database: Database, file: Path) -> None:
    headers: list[RunHeader] = []
    counts: Counter[int] = Counter()
    batch: list[Result] = []

    def flush() -> None:
        if batch:
            with database.write() as connection:
                add_results(connection, get_run(connection, headers[-1].id), [Batch.of(batch)])
            counts[len(headers) - 1] += len(batch)
            batch.clear()

    for item in read_results_file(file):
        if isinstance(item, RunHeader):
            flush()
            headers.append(item)
            check_object(item.info.get("environment") or {}, "environment")
            with database.write() as connection:
                open_run(connection, item.id, item.info)
        else:
            check_object(item.get("evidence") or {}, "evidence")
            batch.append(item)
            if len(batch) == _BATCH:
                flush()
    flush()
    if not headers:
        raise BadInput(f"{file} holds no run")
    with database.write() as connection:
        for number, header in enumerate(headers):
            for shard in header.finishes() if header.is_complete_with(counts[number]) else ():
                finish_shard(connection, get_run(connection, header.id), shard)


def _section(latest: Latest) -> dict[str, Any]:
    wrong = latest.points([column.cases.standing != PASS for column in latest.columns])
    return {
        "project": latest.project.name,
        "branch": latest.branch,
        "backends": summaries(latest),
        "grid": Grid(latest, latest.cells),
        "runs": {run.id: run.public() for column in latest.columns for run in column.sources},
        "groups": failures.by_cause(wrong, WORST_FIRST),
    }
