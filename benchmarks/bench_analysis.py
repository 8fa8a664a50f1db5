"""How long the server takes to analyse, gate and compare a run of 50,000 made-up cases, as history grows.

python -m benchmarks.bench_analysis [--cases N]
"""

import argparse
import time
import uuid
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from benchmarks.boards import each_database
from opboard.analysis.columns import STATUS_CODES, Columns
from opboard.analysis.snapshot import Snapshot
from opboard_server.analysis.service import analyse
from opboard_server.database import Database
from opboard_server.gate.service import compare_runs, gate
from opboard_server.projects.catalog import Numbering
from opboard_server.results.ingest import _write_snapshot
from opboard_server.runs.lifecycle import open_run
from opboard_server.runs.store import get_run, update_run
from opboard_server.serving import tune_memory

RUNS = 150


class Story:
    """Runs on a machine with 2% noise, whose drift two cases in three follow."""

    def __init__(self, database, cases):
        self.database, self.rng, self.project, self.runs = database, np.random.default_rng(0), uuid.uuid4().hex, []
        self.keys = [(f"op{case % 700}", "float32", f"case{case}") for case in range(cases)]
        measured = {"max_abs_error": self.rng.random, "max_ulp_error": self.rng.random, "budget_used": self.rng.random}
        results = [
            {"status": "pass", "times_ns": [1000.0 + case], "input_digest": str(case)}
            | {name: draw() for name, draw in measured.items()}
            for case in range(cases)
        ]
        self.usual = Snapshot.of(range(cases), Columns.of(results))

    def add(self, drift=1.0, failing=0):
        """The seconds that the new run's analysis takes."""
        ids = self.usual.ids
        factors = np.where(ids % 3, drift, 1) * self.rng.lognormal(0, 0.02, len(ids))
        status = np.where(ids < failing, STATUS_CODES["fail"], self.usual.status).astype(np.uint8)
        snapshot = replace(self.usual, time_ns=(self.usual.time_ns * factors).astype(np.float32), status=status)
        commit = len(self.runs)
        info = {"project": self.project, "backend": "eager:cpu", "hardware": "made up", "revision": f"r{commit}"}
        info["committed_at"] = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=commit)
        with self.database.write() as connection:
            run = open_run(connection, uuid.uuid4().hex, info)
            if not self.runs:
                Numbering(connection, run.project_id).ids(self.keys)
            _write_snapshot(connection, run, 0, snapshot)
            update_run(connection, run, batches=1)
        started = time.perf_counter()
        with self.database.write() as connection:
            analyse(connection, run)
            update_run(connection, run, state="finished")
            self.runs.append(get_run(connection, run.id))
        return time.perf_counter() - started

    def timed(self, call, *runs):
        started = time.perf_counter()
        with self.database.read() as connection:
            call(connection, *runs)
        return time.perf_counter() - started


def show(what, seconds):
    """One measurement, or the median of several."""
    print(f"  {what:<46}{np.median(seconds) * 1000:>7.0f} ms", flush=True)


def measure(url, cases):
    with closing(Database(url)) as database:
        story = Story(database, cases)
        print(f"A run of {cases:,} cases on {database.url.get_backend_name()}")
        seconds = [story.add() for _ in range(RUNS)]
        for runs in (50, RUNS):
            show(f"analysis, after {runs} runs", seconds[runs - 9 : runs])
        show("gate", [story.timed(gate, story.runs[-1]) for _ in range(5)])
        show("comparison", [story.timed(compare_runs, *story.runs[-2:]) for _ in range(5)])
        show("analysis, after the machine slowed by 25%", [story.add(1.25) for _ in range(9)])
        for _ in range(40):
            story.add(1.25)
        show("analysis, as 1,000 cases break", story.add(1.25, failing=1000))
        show("analysis, as all the others break", story.add(1.25, failing=cases))
        show("analysis, while all stay broken", story.add(1.25, failing=cases))
        show("analysis, as all are fixed", story.add(1.25))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=50_000)
    cases = parser.parse_args().cases
    tune_memory()
    for _, url in each_database():
        measure(url, cases)


if __name__ == "__main__":
    main()
