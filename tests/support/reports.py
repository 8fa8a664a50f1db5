"""Importing in the test's own process, which is many times quicker than the command."""

from pathlib import Path

from opboard.destination import Destination
from opboard.importers.job import Import, Settings
from opboard.importers.placing import Placer
from opboard.importers.sources import find_sources

REPORTS = Path(__file__).parents[1] / "importers" / "reports"


def imported(*paths, **placing):
    """Every result, with its run's backend beside its own fields."""
    with Import(Destination(project="p", revision="r", branch="main"), Settings(Placer(**placing))) as job:
        job.read(find_sources(paths))
        return [{**result, "backend": run.header.info["backend"]} for run in job.runs for result in run.results()]


def saved(folder, content, name="report"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
