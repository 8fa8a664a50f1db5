"""The server over HTTP, on SQLite and PostgreSQL: ingest against its floor, bytes a result, reads and memory."""

import argparse
import json
import math
import os
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks import fleet
from opboard.models import dumps
from opboard_server.database import Database
from tests.support.databases import postgres_database, postgres_server
from tests.support.servers import serve

CALL = 10_000  # results
OTHERS_RUNS = 3  # of each backend but the measured one
FIELDS = ("op", "dtype", "case", "status", "max_abs_error", "max_rel_error", "max_ulp_error", "budget_used")


def bodies(size, seed):
    results = fleet.results(size, seed)
    return [dumps({"results": results[start : start + CALL]}) for start in range(0, size, CALL)]


@contextmanager
def timed(samples, pid):
    """Adds the block's wall time, and the CPU time of one process, which a busy machine inflates far less."""

    def clocks():
        # Linux's id for a process's CPU clock, as clock_getcpuclockid(3) gives it.
        return time.perf_counter(), time.clock_gettime(~pid << 3 | 2) if sys.platform == "linux" else math.nan

    before = clocks()
    yield
    samples.append([1e3 * (end - start) for start, end in zip(before, clocks(), strict=True)])


def floor(run, folder, samples):
    """Bare Python parses a run, and puts it with `executemany` into a table without an index."""
    path = Path(folder, "floor.db")
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE results(a, b, c, d, e, f, g, h, i, j, k)")
        with timed(samples, os.getpid()):
            for body in run:
                rows = [
                    (*map(one.get, FIELDS), str(one["times_ns"]), one["input_digest"], one["output_digest"])
                    for one in json.loads(body)["results"]
                ]
                database.executemany("INSERT INTO results VALUES (?,?,?,?,?,?,?,?,?,?,?)", rows)
                database.commit()


def ingest(board, id, run, backend):
    """From a run's first byte until its analysis has finished."""
    board.call("PUT", f"/runs/{id}", board.info(backend=backend))
    for body in run:
        board.http.post(f"/runs/{id}/results", content=body).raise_for_status()
    board.finish(id)


def reads(project, id):
    case = "op=operator_350&dtype=float32&case=sample_0_33x65_strided"
    return {
        "GET /runs/{id}": f"/api/v1/runs/{id}",
        "GET /runs/{id}/results": f"/api/v1/runs/{id}/results",
        "GET /runs/{id}/results?op=": f"/api/v1/runs/{id}/results?op=operator_350",
        "GET /matrix": f"/api/v1/matrix?project={project}",
        "GET /history": f"/api/v1/history?project={project}&{case}",
        "GET /compare": f"/api/v1/compare?base=old0&head={id}",
        "page: projects": "/",
        "page: overview": f"/p/{project}",
        "page: overview, by speed": f"/p/{project}?colour=speed",
        "page: operator": f"/p/{project}/ops/operator_350",
        "page: case": f"/p/{project}/case?{case}",
        "page: run": f"/runs/{id}",
        "page: runs": f"/p/{project}/runs",
        "page: compare": f"/compare?base=old0&head={id}",
        "page: regressions": f"/p/{project}/regressions",
    }


def stored_bytes(url):
    with closing(Database(url)) as database, database.read() as connection:
        if url.startswith("sqlite"):
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        else:
            query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return int(connection.exec_driver_sql(query).scalar())


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status")
    if not status.exists():
        return "unknown on this system"
    return f"{int(status.read_text().split('VmHWM:')[1].split()[0]) / 1024:.0f} MB"


def measure(url, folder, options):
    variants = [bodies(options.size, seed) for seed in range(3)]
    with serve(url) as board:
        history = [0] * options.runs + list(range(1, options.backends)) * OTHERS_RUNS
        for number, backend in enumerate(history):
            ingest(board, f"old{number}", variants[number % 3], f"engine{backend}:cpu")
        times = defaultdict(list)
        # Each read is the first request after a run of its own.
        names = list(reads("", "")) * 3
        for number, name in enumerate(names):
            floor(variants[number % 3], folder, times["the floor"])
            with timed(times["ingest and analysis"], board.process.pid):
                ingest(board, f"new{number}", variants[number % 3], "engine0:cpu")
            with timed(times[name], board.process.pid):
                board.http.get(board.url + reads(board.project, f"new{number}")[name]).raise_for_status()
        memory = peak_memory(board.process)
    total = options.size * (len(history) + len(names))
    medians = {name: list(map(statistics.median, zip(*samples, strict=True))) for name, samples in times.items()}
    print(f"\n{url.partition(':')[0]}: {total:,} results, in runs of {options.size:,} on {options.backends} backends")
    print(f"  {'ms':30}{'wall':>8}{'CPU':>8} (the server's, without PostgreSQL's own)")
    for name, (wall, cpu) in medians.items():
        print(f"  {name:30}{wall:8.0f}{cpu:8.0f}")
    wall, cpu = (ours / bare for ours, bare in zip(medians["ingest and analysis"], medians["the floor"], strict=True))
    print(f"  {'ingest over the floor':30}{wall:7.2f}×{cpu:7.2f}×")
    print(f"  {stored_bytes(url) / total:.0f} bytes a result; peak memory {memory}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="runs of history on the measured backend")
    parser.add_argument("--size", type=int, default=20_000, help="results a run")
    parser.add_argument("--backends", type=int, default=10)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "postgresql":
            measure(f"sqlite:///{folder}/board.db", folder, options)
        if options.only == "sqlite":
            return
        with postgres_server(durable=True) as admin_url:
            if admin_url is None:
                print("\nThis machine has no PostgreSQL.")
                return
            with postgres_database(admin_url) as url:
                measure(url, folder, options)


if __name__ == "__main__":
    main()
