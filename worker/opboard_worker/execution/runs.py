"""From a request to reported runs, one for each backend."""

import os
from collections.abc import Generator
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from opboard.destination import Destination
from opboard.errors import BadInput
from opboard.models import MAX_NAME, Result, Selection, clip
from opboard.reporter import Reporter
from opboard.results_file import RunHeader
from opboard.resuming import progress_of
from opboard_worker.cases.definition import CaseKey
from opboard_worker.execution.messages import Setup
from opboard_worker.execution.pool import Pool, children_for

if TYPE_CHECKING:
    from opboard_worker.fleet.cluster import RayPool

Event = tuple[RunHeader, Result | None]  # a run begins, or has a result


@dataclass(frozen=True)
class Request:
    setup: Setup
    selection: Selection | None = None
    shard: tuple[int, int] | None = None  # which, counted from 1, of how many
    timeout: float = 300.0
    jobs: int | None = None
    resume: bool = False
    ray: str | None = None  # a cluster's address

    def pool(self) -> "Pool | RayPool":
        if self.ray:
            from opboard_worker.fleet.cluster import RayPool

            return RayPool(self.ray, self.setup, self.timeout, self.jobs)
        if not find_spec("torch"):
            raise ModuleNotFoundError(name="torch")
        return Pool(self.setup, self.timeout)

    def jobs_on(self, backend: str) -> int:
        if self.jobs or not backend.endswith(":cpu"):
            return self.jobs or 1
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return children_for(cores, self.setup)


def execute(request: Request, destination: Destination) -> Generator[Event, None, None]:
    """Run and report the cases. Runs that work side by side yield their results mixed."""
    setup = request.setup
    shard, shards = request.shard or (None, None)
    if shards and shards > 1 and destination.server and not destination.run_id:
        raise BadInput("--shard needs --run-id, the same for every shard, so that they join one run")
    with request.pool() as pool, Reporter(destination) as reporter:
        inventory = pool.survey(request.selection, 1 if request.selection else request.jobs_on(setup.backends[0]))
        if not inventory.keys:
            chosen = ", ".join(f"{field} {' or '.join(values)}" for field, values in (request.selection or {}).items())  # type: ignore[arg-type]
            raise BadInput(f"no case in {', '.join(setup.sources)} matches {chosen}")
        keys = [key for key in inventory.keys if not shards or key.seed() % shards + 1 == shard]
        given = {"source": list(setup.sources), "import": list(setup.imports), "against": setup.against}
        given = {name: value for name, value in given.items() if value}  # the pages make a command of these

        def header_of(backend: str) -> RunHeader:
            return destination.header(
                backend,
                inventory.hardware[backend],
                one_of_several=len(setup.backends) > 1,
                environment={**inventory.environment[backend], **given},
                shard=shard,
                expected=len(keys),
                suite=clip("+".join(sorted({Path(source).stem for source in setup.sources})), MAX_NAME),
                selection=request.selection or None,
                shards=shards,
                planned=len(inventory.keys),
            )

        begun = progress_of(list(map(header_of, setup.backends)), destination, request.resume)
        progress = dict(zip(setup.backends, begun, strict=True))

        def work_on(backend: str) -> tuple[int, list[CaseKey]]:
            return request.jobs_on(backend), [key for key in keys if key not in progress[backend].results]

        for (jobs, left), group in groupby(setup.backends, work_on):
            headers = {backend: progress[backend].header for backend in group}
            earlier = {backend: list(filter(None, map(progress[backend].results.get, keys))) for backend in headers}
            for backend, header in headers.items():
                reporter.begin(header)
                reporter.add(earlier[backend])
            for backend, header in headers.items():
                yield from ((header, result) for result in (None, *earlier[backend]))
            for backend, result in pool.run(list(headers), left, jobs):
                reporter.add([result], headers[backend].id)
                yield headers[backend], result
            reporter.finish()
