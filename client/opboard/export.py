"""A server's runs as files that import again unchanged."""

from collections.abc import Iterable, Iterator
from typing import TextIO

from opboard.answers import Run
from opboard.client import Client
from opboard.models import Result, RunInfo, dumps
from opboard.results_file import RunHeader, parse_header


def exported(client: Client, runs: Iterable[Run]) -> Iterator[RunHeader | Result]:
    """Each run's header, followed by its results. A run that is not finished stays so when it is imported."""
    for run in runs:
        fields = {name: value for name, value in run.items() if name in RunInfo.__annotations__ and value is not None}
        unfinished = run["state"] in ("open", "abandoned")
        expected = sum(run["counts"].values())
        yield parse_header({"id": run["id"], **fields, "expected": expected, "unfinished": unfinished})
        yield from client.results(run["id"])


def write_json_lines(items: Iterable[RunHeader | Result], file: TextIO) -> None:
    for item in items:
        file.write(item.line().decode() if isinstance(item, RunHeader) else f"{dumps(item).decode()}\n")
