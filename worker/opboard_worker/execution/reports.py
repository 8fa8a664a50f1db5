"""Reports the runs of backends that work side by side."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Self

from opboard.destination import Destination
from opboard.models import Result
from opboard.reporter import Reporter
from opboard.results_file import RunHeader


@dataclass(frozen=True)
class Reports:
    """Each backend's results are spooled for the server at once. A results file holds one run after another."""

    file: Reporter
    servers: Mapping[str, Reporter]

    @classmethod
    @contextmanager
    def open(cls, destination: Destination, backends: Sequence[str]) -> Iterator[Self]:
        with ExitStack() as stack:
            file = stack.enter_context(Reporter(replace(destination, server=None)))
            to_server = replace(destination, output=None)
            yield cls(file, {backend: stack.enter_context(Reporter(to_server)) for backend in backends})

    def of(
        self, headers: Mapping[str, RunHeader], earlier: Mapping[str, list[Result]], mixed: Iterator[tuple[str, Result]]
    ) -> Iterator[RunHeader | Result]:
        """Each run's header and results: the first run's as they come, and the others' when all are done."""
        first, *others = headers
        waiting = {backend: list(earlier[backend]) for backend in others}
        for backend, header in headers.items():
            self.servers[backend].begin(header)
            self.servers[backend].add(earlier[backend])
        self._write(headers[first], earlier[first])
        try:
            yield headers[first]
            yield from earlier[first]
            for backend, result in mixed:
                self.servers[backend].add([result])
                if backend == first:
                    self.file.add([result])
                    yield result
                else:
                    waiting[backend].append(result)
        finally:
            for backend, results in waiting.items():
                self._write(headers[backend], results)
        for backend in headers:
            self.servers[backend].finish()
        for backend, results in waiting.items():
            yield headers[backend]
            yield from results

    def _write(self, header: RunHeader, results: list[Result]) -> None:
        self.file.begin(header)
        self.file.add(results)
