"""Backing up, restoring and deleting, against SQLite's own page copy; and heartbeats behind a long queue."""

import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks import fleet
from benchmarks.boards import each_database
from opboard_server.backup import back_up, restore
from tests.support.servers import serve

RUNS, SIZE = 50, 20_000
AGENTS, JOBS = 50, 200


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def copy_pages(source, target):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
        one.backup(other)


def heartbeats(board):
    offers = [{"backend": "eager:cpu", "hardware": "Xeon", "build": "1"}]
    info = {"project": board.project, "offers": offers, "suites": ["core"], "revision": "r1", "branch": "main"}
    info |= {"prepares": False, "lease_s": 600}
    for _ in range(JOBS):
        board.call("POST", "/jobs", {"project": board.project, "suite": "core", "backends": ["eager:cpu"]})
    for what in ("taking a share", "a heartbeat"):
        times = [seconds(board.call, "PUT", f"/agents/{n}", {**info, "name": str(n)}) for n in range(AGENTS)]
        print(f"  {what}, with {AGENTS} agents and {JOBS} jobs: {statistics.median(times) * 1000:.1f} ms")


def measure(name, url, backup):
    print(f"{name}\n  restore: {seconds(restore, backup, url):.2f} s")
    print(f"  backup: {seconds(back_up, url, backup.with_name(name)):.2f} s")
    with serve(url) as board:
        path = f"/projects/{board.project}/delete-runs"
        print(f"  deleting every run: {seconds(board.call, 'POST', path, {'branch': 'main', 'force': True}):.2f} s")
        heartbeats(board)


def main():
    with tempfile.TemporaryDirectory() as folder:
        backup, results = Path(folder, "backup"), fleet.results(SIZE, 0)
        with serve(f"sqlite:///{folder}/first.db") as board:
            for _ in range(RUNS):
                board.run(results)
            back_up(board.database_url, backup)
        floor = seconds(copy_pages, backup, Path(folder, "copy"))
        print(f"{RUNS * SIZE:,} results in {backup.stat().st_size / 1e6:.0f} MB; SQLite's page copy: {floor:.2f} s")
        for name, url in each_database():
            measure(name, url, backup)


if __name__ == "__main__":
    main()
