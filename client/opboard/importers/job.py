"""One import: read every file, then deliver the runs."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self

from opboard.destination import Destination
from opboard.errors import BadInput, ServerError
from opboard.importers.csv_file import RunCells, read_csv, run_fields
from opboard.importers.json_reports import read_json_report
from opboard.importers.junit import read_junit
from opboard.importers.naming import UNKNOWN
from opboard.importers.outcomes import Report, Row
from opboard.importers.parallel import read_in_pieces
from opboard.importers.placing import Placer
from opboard.importers.sources import NotAReport, Source, syntax_of
from opboard.importers.staging import Batch, StagedRun
from opboard.models import Result
from opboard.reporter import Reporter
from opboard.results_file import RunHeader, read_results_file
from opboard.selection import parse_shard

_BATCH = 2000


@dataclass(frozen=True)
class Settings:
    placer: Placer = field(default_factory=Placer)
    suite: str | None = None
    shard: tuple[int, int] | None = None


def shard_of_run(text: str | None, run_id: str | None, backend: str | None) -> tuple[int, int] | None:
    shard = parse_shard(text)
    if shard and not (run_id and backend):
        raise BadInput("a shard needs a run id and a backend, so that every shard joins the same run")
    return shard


class Import:
    """Inside a `with` block: `read`, then look at `runs` or `deliver` them."""

    def __init__(self, destination: Destination, settings: Settings) -> None:
        self._destination = destination
        self._settings = settings
        self._shared: dict[RunCells, StagedRun] = {}  # the runs that several files may add to
        self._reports: defaultdict[RunCells, set[Report]] = defaultdict(set)
        self._is_partial = False
        self.runs: list[StagedRun] = []
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        self._files = ExitStack()
        self._scratch = self._new_scratch()
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def _new_scratch(self) -> IO[bytes]:
        return self._files.enter_context(tempfile.TemporaryFile())

    def _stage(self, run: StagedRun, results: list[Result]) -> None:
        run.add(Batch.write(results, self._scratch), self._scratch)

    def read(self, sources: list[Source]) -> None:
        known = 0
        for path, named in sources:
            try:
                self._read(path)
                known += 1
            except NotAReport as error:
                if named:
                    raise
                self.notes.append(f"passed over {error}")
        if not known:
            raise BadInput("; ".join(["found no report", *self.notes[:3]]))
        self.settle(unfinished=self._is_partial)

    def check_options(self) -> None:
        """Raise now what the options would raise after the work is done."""
        header = self._header({"backend": f"{self._settings.placer.engine}:{UNKNOWN}"})
        self._destination.id_of(header.info["backend"], one_of_several=False)
        Reporter(self._destination)  # checks the server's URL

    def add_rows(self, rows: list[Row], report: Report) -> None:
        for backend, results in self._settings.placer.results(rows).items():
            self._stage(self._run((("backend", backend),), report), results)

    def deliver(self, elsewhere: Destination | None = None) -> None:
        with Reporter(elsewhere or self._destination) as reporter:
            for run in self.runs:
                reporter.begin(run.header)
                for chunk in run.chunks():
                    reporter.add_lines(chunk)
                reporter.finish()

    def disagreements(self) -> Iterator[str]:
        from opboard.client import Client  # httpx is slow to import

        with Client(self._destination.server, self._destination.token) as client, suppress(ServerError):
            yield from filter(None, (client.disagreement(run.header.id, run.counts) for run in self.runs))

    def _read(self, path: Path) -> None:
        syntax = syntax_of(path)
        if syntax == "results":
            self._add_own(read_results_file(path, self._header))
            return
        report = Report()
        try:
            if syntax == "csv":
                self._add_table(read_csv(path, report), report)
            elif syntax == "xml" and (found := read_in_pieces(path, self._settings.placer, report, self._new_scratch)):
                for backend, batch, scratch in found:
                    self._run((("backend", backend),), report).add(batch, scratch)
            else:
                for rows in (read_junit if syntax == "xml" else read_json_report)(path, report):
                    self.add_rows(rows, report)
        except UnicodeError:
            raise BadInput(f"{path} is not UTF-8 text, or is cut short: save it as UTF-8") from None
        except BadInput as error:
            raise type(error)(f"{path}: {error}") from None
        if report.lacks:
            report.notes.append(report.lacks)
            self._is_partial = True
        if not report.has_tests:
            report.notes.append("it holds no tests")
        self.notes += [f"{path}: {note}" for note in report.notes]

    def _header(self, fields: Mapping[str, Any]) -> RunHeader:
        said: dict[str, Any] = {"backend": self._settings.placer.backend, "suite": self._settings.suite}
        if self._settings.shard:
            said["shard"], said["shards"] = self._settings.shard
        return self._destination.adopt({**fields, **{name: value for name, value in said.items() if value}})

    def _run(self, key: RunCells, report: Report) -> StagedRun:
        report.has_tests = True
        self._reports[key].add(report)
        if key not in self._shared:
            self._shared[key] = StagedRun(self._header(run_fields(key)))
            self.runs.append(self._shared[key])
        return self._shared[key]

    def _add_own(self, items: Iterable[RunHeader | Result]) -> None:
        batch: list[Result] = []
        for item in items:
            if batch and (isinstance(item, RunHeader) or len(batch) == _BATCH):
                self._stage(self.runs[-1], batch)
                batch = []
            if isinstance(item, RunHeader):
                self.runs.append(StagedRun(item))
            else:
                batch.append(item)
        if batch:
            self._stage(self.runs[-1], batch)

    def _add_table(self, rows: Iterable[tuple[RunCells, Result | None]], report: Report) -> None:
        placer = self._settings.placer
        rows = iter(rows)
        while batch := list(islice(rows, _BATCH)):
            by_run: defaultdict[RunCells, list[Result]] = defaultdict(list)
            for cells, result in batch:
                by_run[cells] += [result] if result else []
            for cells, results in by_run.items():
                fields = dict(cells)
                fields["backend"] = placer.backend or fields.get("backend", f"{placer.engine}:{UNKNOWN}")
                self._stage(self._run(tuple(sorted(fields.items())), report), results)

    def settle(self, unfinished: bool = False) -> None:
        """Complete the runs' headers, once all results are in."""
        for key, reports in self._reports.items():
            run = self._shared[key]
            self._describe(run, dict(key), reports)
            if unfinished:
                run.header = replace(run.header, unfinished=True)
        backends = {run.header.id: run.header.info["backend"] for run in self.runs}
        ids = {old: self._destination.id_of(backend, len(backends) > 1) or old for old, backend in backends.items()}
        for run_id, count in Counter(ids.values()).items():
            if count > 1:
                raise BadInput(f"--run-id would call {count} different runs {run_id!r}: leave it out")
        for run in self.runs:
            run.close()
            expected = run.header.expected if run.header.expected is not None else run.counts.total()
            run.header = replace(run.header, id=ids[run.header.id], expected=expected)

    def _describe(self, run: StagedRun, cells: dict[str, str], reports: set[Report]) -> None:
        """Give a run what only the whole of its files can tell."""
        if "run_id" in cells:
            return
        found = {"suite": "+".join(sorted({report.tool for report in reports}))}
        processors = {report.hardware for report in reports if report.hardware}
        if len(processors) == 1 and cells["backend"].endswith((":cpu", f":{UNKNOWN}")):
            found["hardware"] = processors.pop()
        run.header = self._header({**found, **run_fields(tuple(cells.items()))})
