"""Takes runs and their results to a destination: a results file, a server, or both."""

import logging
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Self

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


class Reporter:
    """Call `begin`, `add` and `finish` for one run after another, inside a `with` block.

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
        self._output: BinaryIO | None = None
        self._spool: Spool | None = None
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
            if self._spool:
                self._waiting.append(self._spool)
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
        if self._client:
            spool = Spool.create(self._client.server, header)
            try:
                spool.send(self._client)
            except Refused:
                spool.discard()
                raise
            except Unreachable:
                self._back_off()
            self._spool = spool
        self._write(header.line())

    def add(self, results: Iterable[Result]) -> None:
        self.add_lines(b"".join(map(result_line, map(with_message_cut, results))))

    def add_lines(self, lines: bytes) -> None:
        """Add results that are whole lines of JSON already."""
        if self._spool:
            self._spool.append(lines)
        self._write(lines)
        if self._client and self._spool and time.monotonic() >= self._next_send:
            try:
                self._spool.send(self._client)
            except ServerError:
                self._back_off()
            else:
                self._pause = _SEND_EVERY_S
                self._next_send = time.monotonic() + self._pause

    def finish(self) -> None:
        """End the run. It stays open on the server if it has fewer results than its header expects."""
        spool, self._spool = self._spool, None
        if self._client and spool:
            spool.end()
            try:
                spool.deliver(self._client)
            except ServerError:
                self._waiting.append(spool)

    def _write(self, lines: bytes) -> None:
        if path := self._destination.output:
            with _writing(path):
                self._output = self._output or self._resources.enter_context(path.open("wb"))
                self._output.write(lines)
                self._output.flush()

    def _back_off(self) -> None:
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_S)
        self._next_send = time.monotonic() + self._pause

    def _deliver_waiting(self, pauses: Iterable[float]) -> None:
        problems: dict[Spool, ServerError] = {}
        for pause in pauses:
            due = [spool for spool in self._waiting if not isinstance(problems.get(spool), Refused)]
            if not self._client or not due:
                break
            time.sleep(pause)
            for spool in due:
                try:
                    spool.deliver(self._client)
                    self._waiting.remove(spool)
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
