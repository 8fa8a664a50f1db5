"""The Python client, beside bare httpx and `json` making the same calls with no check, spool or compression."""

import os
import tempfile
import timeit
import uuid

from benchmarks import fleet
from benchmarks.boards import each_board
from opboard import Client, Destination, Reporter

SIZES = (300, 20_000)  # results a run
CALL = 10_000  # results


def show(name, ours, floor, settle=lambda: None):
    tries = [[timeit.timeit(call, settle, number=1) for call in (ours, floor)] for _ in range(5)]
    own, bare = (1e3 * min(seconds) for seconds in zip(*tries, strict=True))
    print(f"  {name:26}{own:7.1f} ms   floor {bare:7.1f} ms  {own / bare:5.2f}×", flush=True)


def uploading(board, client, results):
    info = {"project": f"of {len(results)}", "backend": "eager:cpu", "hardware": "Xeon", "revision": "r"}
    destination = Destination(server=board.url, token=board.token, project=info["project"])

    def bare():
        path = f"/runs/{uuid.uuid4()}"
        board.http.put(path, json=info).raise_for_status()
        for start in range(0, len(results), CALL):
            board.http.post(f"{path}/results", json={"results": results[start : start + CALL]}).raise_for_status()
        board.http.post(f"{path}/finish", json={}).raise_for_status()

    def spooled():
        with Reporter(destination) as reporter:
            reporter.begin(destination.header(info["backend"], info["hardware"]))
            reporter.add(results)
            reporter.finish()

    def settle():
        """The last run's analysis must not take a core from the next try."""
        board.wait(next(client.runs(info["project"]))["id"])

    bare()
    show(f"report {len(results):,}", lambda: client.report(info, results), bare, settle)
    show(f"Reporter {len(results):,}", spooled, bare, settle)
    settle()
    return info["project"]


def reading(board, client, project, size):
    head, base, *_ = (run["id"] for run in client.runs(project))
    case = {"op": "operator_0", "dtype": "float32", "case": "sample_0_33x65_strided"}
    calls = {
        "results": (client.results, f"/runs/{head}/results", {"run_id": head}, {"limit": 5000}),
        "matrix": (client.matrix, "/matrix", {"project": project}, None),
        "history": (client.history, "/history", {"project": project, **case}, None),
        "compare": (client.compare, "/compare", {"base": base, "head": head}, None),
    }
    for name, (method, path, arguments, params) in calls.items():
        show(
            f"{name} {size:,}",
            lambda method=method, arguments=arguments: list(method(**arguments)),
            lambda path=path, params=params or arguments: board.items(path, **params),
        )
    show(f"gate {size:,}", lambda: client.gate(head, base), lambda: board.get(f"/runs/{head}/gate", base=base))


def main():
    with tempfile.TemporaryDirectory() as os.environ["OPBOARD_SPOOL"]:
        for database, board in each_board():
            print(database)
            with Client(board.url, board.token) as client:
                for size in SIZES:
                    reading(board, client, uploading(board, client, fleet.results(size, 0)), size)


if __name__ == "__main__":
    main()
