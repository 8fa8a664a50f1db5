"""The command line, from its start to its exit, beside a new Python process that only does the unavoidable."""

import sys
import tempfile
from pathlib import Path

from benchmarks import fleet
from benchmarks.boards import each_board
from benchmarks.stopwatch import run_best
from opboard.results_file import RunHeader, result_line
from tests.support.commands import OPBOARD

SIZES = (300, 20_000)  # results a run
HISTORY = 6  # runs
PARSE = "import json, sys; results = [[json.loads(line) for line in open(name)] for name in sys.argv[1:]]"
FETCH = """
import json, sys, urllib.request
page = json.load(urllib.request.urlopen(sys.argv[1]))
while page.get("next"):
    page = json.load(urllib.request.urlopen(f"{sys.argv[1]}&cursor={page['next']}"))
"""


def show(name, arguments, floor=("pass",), **options):
    ours, bare = run_best(OPBOARD, *arguments, **options), run_best(sys.executable, "-c", *floor)
    print(f"  {name:34}{ours.wall:6.2f} s   floor {bare.wall:5.2f} s", flush=True)


def results_file(folder, size, seed):
    """Without an id, so that each import is a new run."""
    path = Path(folder, f"{size}-{seed}.jsonl")
    info = {"project": "files", "backend": "eager:cpu", "hardware": "Xeon", "revision": f"r{seed}"}
    path.write_bytes(RunHeader(None, info).line() + b"".join(map(result_line, fleet.results(size, seed))))
    return path


def on_files(folder):
    print("No server. The floor starts Python, and parses the same files with `json`.")
    show("--help", ["--help"])
    show("run --help", ["run", "--help"])
    for size in SIZES:
        base, head = (results_file(folder, size, seed) for seed in (0, 1))
        show(f"gate, two files of {size:,}", ["gate", head, "--base", base], (PARSE, base, head))
        show(f"import {size:,} to a file", ["import", head, "--output", f"{folder}/out.jsonl"], (PARSE, head))
        show(f"report on {size:,}", ["report", head, "--output", f"{folder}/report.html"], (PARSE, head))


def on_server(folder, database, board):
    print(f"{database}. The floor fetches the same answers with `urllib`, or parses the file.")
    env = {**board.env, "OPBOARD_SERVER": board.url, "OPBOARD_DATABASE": board.database_url}
    env |= {"OPBOARD_SPOOL": folder, "OPBOARD_PROJECT": board.project}
    for size in SIZES:
        *_, id = (board.run(fleet.results(size, seed), suite=str(size)) for seed in range(HISTORY))
        address, file = f"{board.url}/api/v1/runs/{id}", results_file(folder, size, 0)
        show(f"gate {size:,}", ["gate", id], (FETCH, f"{address}/gate"), env=env)
        for format in ("jsonl", "csv"):
            arguments = ["export", id, "--format", format]
            show(f"export {size:,} as {format}", arguments, (FETCH, f"{address}/results?limit=5000"), env=env)
        show(f"import {size:,}", ["import", file], (PARSE, file), env=env)
    show("submit a schedule", ["submit", "--schedule", "0 0 1 1 *"], (FETCH, f"{board.url}/healthz"), env=env)
    show("token list", ["token", "list"], env=env)


def main():
    with tempfile.TemporaryDirectory() as folder:
        on_files(folder)
        for database, board in each_board("--public"):
            on_server(folder, database, board)


if __name__ == "__main__":
    main()
