"""Finding what an interrupted run has done already."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from opboard.destination import Destination
from opboard.errors import BadInput, Refused, Unreachable
from opboard.models import RESULT, Result, dumps
from opboard.results_file import RunHeader, read_results_file

if TYPE_CHECKING:
    from opboard.client import Client

_SAME = ("project", "backend", "hardware", "revision", "branch", "suite", "environment", "planned")
_RUNS_SEARCHED = 100


@dataclass
class Progress:
    header: RunHeader  # with the id of the run that it continues
    results: dict[tuple[str, str, str], Result] = field(default_factory=dict)  # by op, dtype and case
    is_complete: bool = False

    def add(self, result: Result) -> None:
        self.results.setdefault((result["op"], result["dtype"], result["case"]), result)


def progress_of(headers: list[RunHeader], destination: Destination, resume: bool) -> list[Progress]:
    """Without `resume`, only unfinished runs that have the same id on the server are continued.

    The server would keep their first results in any case. A file's may be of code that has changed since.
    """
    fresh = [Progress(header) for header in headers]
    found = fresh
    if destination.server and (resume or destination.run_id):
        from opboard.client import Client

        with Client(destination.server, destination.token) as client, suppress(Unreachable):
            found = [_on_server(client, header, destination.run_id) for header in headers]
    if resume and destination.output and destination.output.is_file():
        in_file = _in_file(destination.output)
        found = [one if one.results else _among(in_file, one.header, destination.run_id) for one in found]
    return found if resume or not all(one.is_complete for one in found) else fresh


def _identity(run: Mapping[str, Any]) -> Any:
    selection = {name: sorted(set(values)) for name, values in (run.get("selection") or {}).items() if values}
    return orjson.loads(dumps([selection, run.get("shards") or 1, *map(run.get, _SAME)]))


def _on_server(client: "Client", header: RunHeader, chosen_id: str | None) -> Progress:
    info = header.info
    runs: list[Any] = []
    with suppress(Refused):  # a refusal that matters comes again when the run is opened
        latest = client.runs(info["project"], backend=info["backend"], revision=info["revision"])
        runs = [client.run(header.id)] if chosen_id else list(islice(latest, _RUNS_SEARCHED))
    run = next((run for run in runs if _identity(run) == _identity(info)), None)
    if run is None:
        return Progress(header)
    progress = Progress(replace(header, id=run["id"]), is_complete=(header.shard or 1) in run["finished_shards"])
    for result in client.results(run["id"]):
        progress.add(RESULT.validate_python(result))
    return progress


def _in_file(path: Path) -> list[Progress]:
    runs: list[Progress] = []
    try:
        for item in read_results_file(path):
            if isinstance(item, RunHeader):
                runs.append(Progress(item))
            else:
                runs[-1].add(item)
    except BadInput:
        if not runs:  # else a killed writer left half a line, and that case runs again
            raise
    return runs


def _among(runs: list[Progress], header: RunHeader, chosen_id: str | None) -> Progress:
    for run in runs:
        earlier = run.header
        if (earlier.info["backend"], earlier.shard) != (header.info["backend"], header.shard):
            continue
        if _identity(earlier.info) != _identity(header.info) or (chosen_id and earlier.id != header.id):
            raise BadInput(
                f"--resume: the file's run on {header.info['backend']} has another id, revision, selection or "
                "environment; leave out --resume to replace it"
            )
        return replace(run, header=replace(header, id=earlier.id, info=earlier.info))
    return Progress(header)
