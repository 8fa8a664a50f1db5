"""What `opboard demo` runs, and how it reports that to its server."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from opboard.destination import Destination
from opboard_worker.execution.messages import Setup
from opboard_worker.execution.runs import Event, Request, execute

PROJECT = "demo"
EXAMPLE_PROJECT = "example-kernels"
# A slowdown is believed once it has lasted, so each version is run several times.
EXAMPLE_RUNS = {1: 3, 2: 2, 3: 5}


def core_on(backend: str, destination: Destination) -> Iterator[Event]:
    return execute(Request(Setup(("core",), (backend,))), replace(destination, project=PROJECT, branch="main"))


def example_runs(version: int, folder: Path, destination: Destination) -> Iterator[Event]:
    cases = folder / "kernels.py"
    cases.write_text(f"from opboard_worker.cases.example import define\n\ndefine({version})\n")
    request = Request(Setup((str(cases),), ("eager:cpu",)), jobs=1)
    for _ in range(EXAMPLE_RUNS[version]):
        yield from execute(
            request, replace(destination, project=EXAMPLE_PROJECT, branch="main", revision=f"v{version}")
        )
