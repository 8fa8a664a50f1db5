"""The server over HTTP, on SQLite and PostgreSQL: ingest against its floor, every read, bytes a result and memory.

Each read is the first request after a new run, which is deleted again so that the database keeps its size.
"""

import argparse
import gc
import gzip
import json
import re
import shutil
import sqlite3
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path

from benchmarks import fleet
from opboard.models import dumps
from opboard_server.backup import restore
from opboard_server.database import Database
from opboard_server.http import MAX_BODY_BYTES
from tests.support.databases import postgres_database, postgres_server
from tests.support.servers import peak_megabytes, serve

BACKENDS = 10
SCALES = {"small": (300, 10), "2M": (20_000, 10), "20M": (20_000, 100)}  # results a run, and commits
CALL = 10_000  # results
FIELDS = ("op", "dtype", "case", "status", *fleet.ERRORS, "budget_used", "input_digest", "output_digest", "message")

_CASE = "op=operator_5&dtype=float32&case=sample_0_33x65_strided"
# `new` is the new run, on main, and `pull` the new run where it is a pull request's.
CALLS = (
    *("/projects", "/projects/kernels/retention", "/tokens", "/webhooks"),
    *(f"/{what}?project=kernels" for what in ("jobs", "agents", "schedules", "runs", "matrix")),
    "/runs?project=kernels&backend=engine3:cpu&branch=main&limit=50",
    "/runs?project=kernels&state=open",
    *("/runs/new", "/runs/new/flaky", "/runs/pull/gate"),
    *(f"/runs/new/results{query}" for query in ("", "?op=operator_5", "?status=fail", "?dtype=bfloat16")),
    "/matrix?project=kernels&op=operator_5",
    f"/history?project=kernels&{_CASE}",
    "/compare?base={before}&head=new",
    "/compare?base={other}&head=new",
    *(f"/regressions?project=kernels{query}" for query in ("", "&state=all", "&op=operator_5&state=all")),
    *(f"/causes?project=kernels{query}" for query in ("", "&state=all")),
    *("/regressions/1", "/causes/{cause}"),
)
PAGES = (
    *("/", "/login", "/settings", "/metrics", "/p/kernels/settings", "/p/kernels/runners"),
    *(f"/p/kernels{query}" for query in ("", "?colour=speed", "?q=status:fail+dtype:bfloat16")),
    *("/p/kernels/ops/operator_5", f"/p/kernels/case?{_CASE}", "/p/kernels/badge.svg?backend=engine0:cpu"),
    *("/runs/new", "/runs/pull", "/p/kernels/runs", "/p/kernels/runs?q=state:open"),
    *("/compare?base={before}&head=new", "/compare?base={other}&head=new"),
    *(f"/p/kernels/regressions{query}" for query in ("", "?state=closed", "?q=dtype:bfloat16", "?cause={cause}")),
)
DOWNLOADS = (
    *("/p/kernels?format=csv", "/p/kernels/ops/operator_5?format=csv", f"/p/kernels/case?{_CASE}&format=csv"),
    *("/runs/new?format=csv", "/runs/new?format=json", "/p/kernels/runs?format=csv"),
    *("/compare?base={before}&head=new&format=csv", "/p/kernels/regressions?format=csv"),
    "/p/kernels/regressions?state=closed&format=csv",
)
READS = (*(f"/api/v1{call}" for call in CALLS), *PAGES, *DOWNLOADS)


def bodies(results):
    return [dumps({"results": results[start : start + CALL]}) for start in range(0, len(results), CALL)]


def report(board, id, info, run):
    """From a run's first byte until its analysis has finished."""
    board.call("PUT", f"/runs/{id}", {"project": board.project, **info})
    for body in run:
        board.http.post(f"/runs/{id}/results", content=body).raise_for_status()
    board.finish(id)


def pull_request(story, backend, commit):
    info, base = story.info(backend, commit), story.info(backend, commit - 1)
    return info | {"branch": f"pull-{backend}-{commit}", "base_revision": base["revision"]}


def fill(path, story, commits):
    """Each commit runs on every backend, and five pull requests try an operator. An interrupted fill goes on."""
    with serve(f"sqlite:///{path}") as board:
        done = board.items("/runs", project=board.project, state="finished") if board.items("/projects") else []
        done = {run["id"] for run in done}
        for commit, backend in ((commit, backend) for commit in range(commits) for backend in range(BACKENDS)):
            if f"{backend}-{commit}" in done:
                continue
            results = story.run(backend, commit)
            if backend % 2:
                info = pull_request(story, backend, commit) | {"selection": {"op": ["operator_0"]}}
                report(board, info["branch"], info, bodies([one for one in results if one["op"] == "operator_0"]))
            report(board, f"{backend}-{commit}", story.info(backend, commit), bodies(results))


@contextmanager
def timed(samples):
    start = time.perf_counter()
    yield
    samples.append(1e3 * (time.perf_counter() - start))


def floor(run, folder, samples):
    """Bare Python parses a run, and puts it with `executemany` into a table without an index."""
    path = Path(folder, "floor.db")
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE results(a, b, c, d, e, f, g, h, i, j, k, l)")
        with timed(samples):
            for body in run:
                rows = [
                    (*map(one.get, FIELDS, repeat(0)), str(one.get("times_ns"))) for one in json.loads(body)["results"]
                ]
                database.executemany("INSERT INTO results VALUES (?,?,?,?,?,?,?,?,?,?,?,?)", rows)
                database.commit()


def forget(board, *ids):
    board.call("POST", f"/projects/{board.project}/delete-runs", {"ids": ids, "force": True})


def measure(url, folder, story, commits, reads, repeats):
    """The medians, by what was measured."""
    figures = defaultdict(list)
    runs = [bodies(story.run(backend, commits)) for backend in range(BACKENDS)]
    sizes = {
        "changes on record, thousands": ask(url, "SELECT count(*) FROM changes") / 1000,
        "bytes a result, with all of that": stored_bytes(url) / (len(story.usual) * commits * BACKENDS),
    }
    with serve(url) as board:
        forget(board, "new", "pull")
        with timed(figures["the overview, just after the server's start"]):
            board.http.get(f"{board.url}/p/kernels").raise_for_status()
        causes = board.items("/causes", project=board.project, state="all")
        largest = max(causes, key=lambda cause: sum(cause["kinds"].values()))["id"]
        for turn, read in enumerate(reads * repeats):
            id, backend = "pull" if "/pull" in read else "new", turn % BACKENDS
            info = pull_request(story, backend, commits) if id == "pull" else story.info(backend, commits)
            if turn % 3 == 0:
                floor(runs[backend], folder, figures["the floor"])
            with timed(figures["ingest and analysis"] if id == "new" else []):
                report(board, id, info, runs[backend])
            before, other = (f"{one}-{commits - 1}" for one in (backend, (backend + 1) % BACKENDS))
            address = board.url + read.format(before=before, other=other, cause=largest)
            with timed(figures[read]), board.http.stream("GET", address) as answer:
                list(answer.raise_for_status().iter_raw())
            forget(board, id)
            gc.collect(0)
        medians = {name: statistics.median(samples) for name, samples in figures.items()}
        return medians | {
            "ingest over the floor, %": 100 * medians["ingest and analysis"] / medians["the floor"],
            **sizes,
            "peak memory, MB": peak_megabytes(board.process),
        }


def measure_passing(url, folder):
    """Runs that pass on a steady machine, after 100 others; then eight bodies near the size limit at once."""
    with serve(url) as board:
        size, bare, ours = 20_000, [], []
        variants = [bodies(fleet.results(size, seed)) for seed in range(3)]
        for number, run in enumerate(variants * 37):
            if number >= 100:
                floor(run, folder, bare)
            with timed(ours if number >= 100 else []):
                report(board, number, board.info(), run)
        figures = {
            "all passing: the floor": statistics.median(bare),
            "all passing: ingest and analysis": statistics.median(ours),
            "all passing: bytes a result": stored_bytes(url) / ((number + 1) * size),
        }
        body = dumps({"results": fleet.results(int(MAX_BODY_BYTES * 0.98 / sum(map(len, run)) * size), 0)})

        def post(number):
            board.call("PUT", f"/runs/large{number}", board.info())
            content, headers = (gzip.compress(body, 1), {"Content-Encoding": "gzip"}) if number % 2 else (body, {})
            board.http.post(f"/runs/large{number}/results", content=content, headers=headers).raise_for_status()

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(post, range(8)))
        return figures | {"peak memory with eight bodies of 31 MiB at once, MB": peak_megabytes(board.process)}


def ask(url, query):
    with closing(Database(url)) as database, database.read() as connection:
        return int(connection.exec_driver_sql(query).scalar())


def stored_bytes(url):
    if url.startswith("sqlite"):
        return ask(url, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return ask(url, "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")


@contextmanager
def opened(path, postgres):
    """The URL of this SQLite file or, given a PostgreSQL server, of a copy there."""
    if postgres is None:
        yield f"sqlite:///{path}"
        return
    with postgres_database(postgres) as url:
        if path.exists():
            restore(path, url)
            with closing(Database(url)) as database, database.engine.connect() as connection:
                # Autovacuum would have done so, had the data come run by run.
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM ANALYZE")
        yield url


def show(engine, columns):
    grows = {"2M", "20M"} <= columns.keys()
    print(f"\n{f'{engine}; times in ms':72}", *(f"{scale:>7}" for scale in columns), "  20M / 2M" * grows, sep="")
    first = next(iter(columns.values()))
    for name in sorted(first, key=lambda name: name in READS):
        row = {scale: figures[name] for scale, figures in columns.items()}
        growth = f"{row['20M'] / row['2M']:10.2f}" if name in READS and grows else ""
        print(f"  {name.replace(_CASE, 'op=…'):70}", *(f"{value:7.0f}" for value in row.values()), growth, sep="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", nargs="*", choices=SCALES, default=list(SCALES))
    parser.add_argument("--engines", nargs="*", choices=["sqlite", "postgresql"], default=["sqlite", "postgresql"])
    parser.add_argument("--reads", default="", help="only those whose address has this regular expression")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which the filled databases stay for the next time")
    options = parser.parse_args()
    gc.disable()  # it would slow the floor by searching the made-up runs
    reads = [read for read in READS if re.search(options.reads, read)]
    with tempfile.TemporaryDirectory() as folder:
        filled = {scale: Path(options.keep or folder, f"{scale}.db") for scale in options.scales}
        stories = {scale: fleet.Fleet(SCALES[scale][0]) for scale in options.scales}
        for scale, path in filled.items():
            if scale == "20M" and "2M" in filled and not path.exists():
                shutil.copy(filled["2M"], path)
            fill(path, stories[scale], SCALES[scale][1])

        def measure_engine(engine, postgres):
            columns = {}
            for scale, path in filled.items():
                with opened(path, postgres) as url:
                    columns[scale] = measure(url, folder, stories[scale], SCALES[scale][1], reads, options.repeats)
            if columns:
                show(engine, columns)
            if not options.reads:
                with opened(Path(folder, f"passing-{engine}.db"), postgres) as url:
                    print(
                        *(f"  {name:70}{value:7.0f}" for name, value in measure_passing(url, folder).items()), sep="\n"
                    )

        if "sqlite" in options.engines:
            measure_engine("SQLite", None)
        if "postgresql" in options.engines:
            with postgres_server(durable=True) as postgres:
                if postgres:
                    measure_engine("PostgreSQL", postgres)
                else:
                    print("\nThis machine has no PostgreSQL.")


if __name__ == "__main__":
    main()
