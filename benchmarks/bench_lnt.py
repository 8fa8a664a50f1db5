"""opboard beside LLVM's LNT: taking in a run and comparing two, with the same results, over HTTP and on SQLite.

LNT runs under gunicorn, as in its own container. Its schema holds a status, a time and one error, so both servers get
only those. Its history goes in without its search for regressions, which leaves it no old ones to look through.
"""

import argparse
import socket
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np

from benchmarks import fleet, peers
from opboard.models import dumps
from tests.support.servers import serve

LNT = "llvm-lnt==0.4.20"
HISTORY, REPEATS = 10, 3  # LNT looks ten runs back
KINDS = {"steady, 1 sample": (1, 0.001), "steady, 5 samples": (5, 0.001), "noisy, 5 samples": (5, 0.03)}
SCHEMA = """
format_version: '2'
name: ops
metrics:
- {name: execution_status, type: Status}
- {name: execution_time, type: Real, status_field: execution_status}
- {name: max_ulp_error, type: Real}
run_fields:
- {name: llvm_project_revision, order: true}
machine_fields: []
"""


def results(size, commit, samples, noise):
    """`noise` is how far a case's time scatters from run to run. One case in 100 always fails."""
    rng = np.random.default_rng(commit)
    usual = np.random.default_rng(0).uniform(1e8, 1e9, size)  # LNT overlooks changes below 0.01 s
    times = (usual * rng.lognormal(0, noise, size))[:, None] * rng.uniform(1, 1 + noise, (size, samples))
    return [
        {name: one[name] for name in ("op", "dtype", "case", "max_ulp_error")}
        | {"status": "pass" if number % 100 else "fail", "times_ns": own}
        for number, (one, own) in enumerate(zip(fleet.results(size, 0), times.astype(int).tolist(), strict=True))
    ]


def lnt_report(commit, run):
    tests = [
        {
            "name": f"{one['op']}/{one['dtype']}/{one['case']}",
            "execution_status": int(one["status"] != "pass"),
            "execution_time": [ns / 1e9 for ns in one["times_ns"]],
            "max_ulp_error": one["max_ulp_error"],
        }
        for one in run
    ]
    when = f"2026-01-01T{commit:02}:00:00"
    header = {"start_time": when, "end_time": when, "llvm_project_revision": str(commit)}
    return dumps({"format_version": "2", "machine": {"name": "Xeon"}, "run": header, "tests": tests})


@contextmanager
def lnt_server(programs, folder):
    instance = Path(folder, "lnt")
    create = [programs / "lnt", "create", instance, "--wsgi", "lnt_wsgi.py", "--api-auth-token", "token"]
    subprocess.run(create, check=True, stdout=subprocess.DEVNULL)
    (instance / "schemas" / "ops.yaml").write_text(SCHEMA)
    with socket.create_server(("127.0.0.1", 0)) as port, (instance / "log").open("w") as log:
        command = [programs / "gunicorn", "lnt_wsgi:application", f"--bind=fd://{port.fileno()}", "--timeout=0"]
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        with (
            subprocess.Popen(command, cwd=instance, pass_fds=[port.fileno()], stdout=log, stderr=log) as process,
            httpx.Client(base_url=url, headers={"AuthToken": "token"}, timeout=1800) as http,
        ):
            try:
                yield http
            finally:
                process.terminate()


def measure(lnt, board, size, samples, noise):
    """Median seconds, by what was timed."""
    seconds = defaultdict(list)

    @contextmanager
    def timed(name):
        start = time.perf_counter()
        yield
        seconds[name].append(time.perf_counter() - start)

    for commit in range(1, HISTORY + REPEATS + 1):
        run = results(size, commit, samples, noise)
        ours, theirs = dumps({"results": run}), lnt_report(commit, run)
        history = {"ignore_regressions": 1} if commit <= HISTORY else {}
        with timed("LNT ingest"):
            answer = lnt.post("/api/db_default/v4/ops/runs", content=theirs, params=history)
        assert answer.json()["run_id"] == commit, answer.text
        with timed("opboard ingest"):
            board.call("PUT", f"/runs/{commit}", board.info(commit))
            board.http.post(f"/runs/{commit}/results", content=ours).raise_for_status()
            board.finish(commit)
        if commit < HISTORY:
            continue
        for name, http, url in (
            ("LNT page", lnt, f"/db_default/v4/ops/{commit}?compare_to={commit - 1}"),
            ("LNT text", lnt, f"/db_default/v4/ops/{commit}/text_report?compare_to={commit - 1}"),
            ("opboard page", board.http, f"{board.url}/compare?base={commit - 1}&head={commit}"),
            ("opboard text", board.http, f"/compare?base={commit - 1}&head={commit}"),
        ):
            with timed(name):
                http.get(url).raise_for_status()
    return {name: statistics.median(every[-REPEATS:]) for name, every in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=5000, help="results a run")
    parser.add_argument("--only", default="", help="the kinds of timing whose name has this word")
    options = parser.parse_args()
    try:
        programs = peers.environment(LNT, "gunicorn")
    except subprocess.CalledProcessError as error:
        print(f"LNT could not be installed: {error.stderr.decode(errors='replace').strip()[-200:]}")
        return
    print(f"{f'Runs of {options.size:,} results, in ms':60}{LNT:>18}{'opboard':>9}")
    rows = {"ingest": "ingest and analysis", "page": "comparison page", "text": "LNT's text report; GET /compare"}
    for kind in (kind for kind in KINDS if options.only in kind):
        with (
            tempfile.TemporaryDirectory() as folder,
            lnt_server(programs, folder) as lnt,
            serve(f"sqlite:///{folder}/board.db") as board,
        ):
            seconds = measure(lnt, board, options.size, *KINDS[kind])
        for what, label in rows.items():
            theirs, ours = seconds[f"LNT {what}"], seconds[f"opboard {what}"]
            print(f"  {kind:22}{label:36}{theirs * 1e3:18.0f}{ours * 1e3:9.0f}{theirs / ours:8.1f}×", flush=True)


if __name__ == "__main__":
    main()
