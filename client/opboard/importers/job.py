"""One import: read every file, then deliver the runs."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from opboard.destination import Destination
from opboard.errors import BadInput
from opboard.importers.sources import NotAReport, Source, syntax_of
from opboard.importers.staging import StagedRun
from opboard.models import Result
from opboard.reporter import Reporter
from opboard.results_file import RunHeader, read_results_file

_BATCH = 2000


@dataclass(frozen=True)
class Settings:
    backend: str | None = None
    suite: str | None = None


class Import:
    """Inside a `with` block: `read`, then look at `runs` or `deliver` them."""

    def __init__(self, destination: Destination, settings: Settings) -> None:
        self._destination = destination
        self._settings = settings
        self.runs: list[StagedRun] = []
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        self._scratch = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.close()

    def read(self, sources: list[Source]) -> None:
        for source in sources:
            if syntax_of(source.path) != "results":
                raise NotAReport(f"{source.path} is not a results file")
            self._add_runs(read_results_file(source.path, self._header))
        self._settle()

    def deliver(self) -> None:
        with Reporter(self._destination) as reporter:
            for run in self.runs:
                reporter.begin(run.header)
                for chunk in run.chunks():
                    reporter.add_lines(chunk)
                reporter.finish()

    def _header(self, fields: Mapping[str, Any]) -> RunHeader:
        said = {"backend": self._settings.backend, "suite": self._settings.suite}
        return self._destination.adopt({**fields, **{name: value for name, value in said.items() if value}})

    def _add_runs(self, items: Iterable[RunHeader | Result]) -> None:
        batch: list[Result] = []
        for item in items:
            if batch and (isinstance(item, RunHeader) or len(batch) == _BATCH):
                self.runs[-1].add(batch)
                batch = []
            if isinstance(item, RunHeader):
                self.runs.append(StagedRun(item, self._scratch))
            else:
                batch.append(item)
        if batch:
            self.runs[-1].add(batch)

    def _settle(self) -> None:
        backends = {run.header.id: run.header.info["backend"] for run in self.runs}
        ids = {old: self._destination.id_of(backend, len(backends) > 1) or old for old, backend in backends.items()}
        for run_id, count in Counter(ids.values()).items():
            if count > 1:
                raise BadInput(f"--run-id would call {count} different runs {run_id!r}: leave it out")
        for run in self.runs:
            run.close()
            expected = run.header.expected if run.header.expected is not None else run.counts.total()
            run.header = replace(run.header, id=ids[run.header.id], expected=expected)
