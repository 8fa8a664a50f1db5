"""Takes runs and their results to a destination: a results file, a server, or both."""

import logging
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Self

from opboard.destination import Destination
from opboard.errors import BadInput, OpboardError, Refused, ServerError, Unreachable
from opboard.models import Result, with_message_cut
from opboard.results_file import RunHeader, result_line
from opboard.spool import Spool

if TYPE_CHECKING:
    from opboard.client import Client

log = logging.getLogger(__name__)

_SEND_EVERY_S = 1.0
_LONGEST_PAUSE_S = 60.0
_LAST_TRIES_AFTER_S = (0, 0.5, 1.5)
_FINAL_REFUSALS = (400, 409, 413, 422)  # of the results themselves: another day or token will not help


@dataclass
class _OpenRun:
    spool: Spool | None
    set_back: IO[bytes] | None  # its lines, while an earlier run is being written to the results file


class Reporter:
    """Call `begin`, `add` and `finish` inside a `with` block. Runs follow each other, or are open side by side.

    A server that is away stops nothing: results wait in the spool, and leaving the block raises
    an error that says where they are.
    """

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._resources = ExitStack()
        self._client: Client | None = None
        if destination.server:
            from opboard import client  # httpx is slow to import

            self._client = client.Client(destination.server, destination.token)
        self._output: IO[bytes] | None = None
        self._open: dict[str, _OpenRun] = {}
        self._waiting: list[Spool] = []
        self._pause = _SEND_EVERY_S
        self._next_send = 0.0

    def __enter__(self) -> Self:
        if self._destination.output:
            _check_writable(self._destination.output)
        if self._client:
            self._resources.enter_context(self._client)
            deliver_left_behind(self._client)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._resources:
            self._waiting += self._close_runs()
            if not failure:
                self._write(b"")  # with no run at all, an older file must not pass for this one
            try:
                self._deliver_waiting((0,) if failure else _LAST_TRIES_AFTER_S)
            except ServerError as error:
                if not failure:
                    raise
                log.warning("%s", error)

    def begin(self, header: RunHeader) -> None:
        """Open a run. A server's refusal is raised here, before anything is measured."""
        if header.id in self._open:
            raise BadInput(f"run {header.id} is open already")
        spool = None
        if self._client:
            spool = Spool.create(self._client.server, header)
            try:
                spool.send(self._client)
            except Refused:
                spool.discard()
                raise
            except Unreachable:
                self._back_off()
        must_wait = self._open and self._destination.output
        run = _OpenRun(spool, self._resources.enter_context(tempfile.TemporaryFile()) if must_wait else None)  # noqa: SIM115
        self._open[header.id] = run
        self._write(header.line(), run.set_back)

    def add(self, results: Iterable[Result], run_id: str | None = None) -> None:
        """By default, to the run that was begun last."""
        self.add_lines(b"".join(map(result_line, map(with_message_cut, results))), run_id)

    def add_lines(self, lines: bytes, run_id: str | None = None) -> None:
        """Add results that are whole lines of JSON already."""
        run = self._open.get(run_id or next(reversed(self._open), ""))
        if run is None:
            raise BadInput("results go between their run's `begin` and `finish`")
        if run.spool:
            run.spool.append(lines)
        self._write(lines, run.set_back)
        if self._client and time.monotonic() >= self._next_send:
            try:
                for spool in (each.spool for each in self._open.values() if each.spool):
                    spool.send(self._client)
            except ServerError:
                self._back_off()
            else:
                self._pause = _SEND_EVERY_S
                self._next_send = time.monotonic() + self._pause

    def finish(self) -> None:
        """End the open runs. One stays open on the server if it has fewer results than its header expects."""
        spools = self._close_runs()
        self._waiting += spools
        for spool in spools:
            spool.end()
        for spool in spools:
            with suppress(ServerError):
                self._deliver(spool)

    def _close_runs(self) -> list[Spool]:
        runs, self._open = self._open.values(), {}
        for lines in (run.set_back for run in runs if run.set_back):
            lines.seek(0)
            while chunk := lines.read(2**20):
                self._write(chunk)
        return [run.spool for run in runs if run.spool]

    def _write(self, lines: bytes, set_back: IO[bytes] | None = None) -> None:
        if path := self._destination.output:
            with _writing(path):
                self._output = self._output or self._resources.enter_context(path.open("wb"))
                (set_back or self._output).write(lines)
                self._output.flush()

    def _deliver(self, spool: Spool) -> None:
        assert self._client
        spool.deliver(self._client)
        self._waiting.remove(spool)

    def _back_off(self) -> None:
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_S)
        self._next_send = time.monotonic() + self._pause

    def _deliver_waiting(self, pauses: Iterable[float]) -> None:
        problems: dict[Spool, ServerError] = {}
        for pause in pauses:
            due = [spool for spool in self._waiting if not isinstance(problems.get(spool), Refused)]
            if not due:
                break
            time.sleep(pause)
            for spool in due:
                try:
                    self._deliver(spool)
                except ServerError as error:
                    problems[spool] = error
        if self._waiting:
            problem = problems[self._waiting[0]]
            problem.args = (" ".join([f"{problem}.", *(_keep(spool, problems[spool]) for spool in self._waiting)]),)
            raise problem


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OpboardError(f"cannot write {path}: {error.strerror}") from None


def _check_writable(path: Path) -> None:
    """Fail before a run is opened on the server, and leave what the file holds until there is something new."""
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            tempfile.TemporaryFile(dir=path.parent).close()
        elif not path.is_fifo():
            path.open("ab").close()


def _keep(spool: Spool, problem: ServerError) -> str:
    """Let go of results that the server has not taken, and say where they are."""
    if isinstance(problem, Refused) and problem.status in _FINAL_REFUSALS:
        return f"The results are kept in {spool.set_aside()}, which `opboard import` reads."
    spool.release()
    return f"The results are kept in {spool.path}, and go with the next report to that server."


def deliver_left_behind(client: "Client") -> bool:
    """Send the spools of processes that have ended. False if the server is away, or does not know the token."""
    for spool in Spool.left_behind(client.server):
        try:
            spool.deliver(client)
        except ServerError as error:
            if isinstance(error, Unreachable) or (isinstance(error, Refused) and error.status == 401):
                spool.release()
                return False
            log.warning("an earlier run stays undelivered: %s. %s", error, _keep(spool, error))
        except (ValueError, KeyError, TypeError, BadInput):
            log.warning("%s stays undelivered: its first line is not a run", spool.set_aside())
    return True
