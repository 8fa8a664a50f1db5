"""Takes runs and their results to a destination: a results file, a server, or both."""

import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import BinaryIO, Self

from opboard.client import Client
from opboard.destination import Destination
from opboard.errors import OpboardError, Refused, ServerError, Unreachable
from opboard.models import Result
from opboard.results_file import RunHeader, result_line
from opboard.spool import Spool

log = logging.getLogger(__name__)

_SEND_EVERY_S = 1.0
_LONGEST_PAUSE_S = 60.0
_LAST_TRIES_AFTER_S = (0, 0.5, 1.5)


class Reporter:
    """Call `begin`, `add` and `finish` for one run after another, inside a `with` block.

    A server that is away stops nothing: results wait in the spool, and leaving the block raises
    an error that says where they are.
    """

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._resources = ExitStack()
        self._client = Client(destination.server, destination.token) if destination.server else None
        self._output: BinaryIO | None = None
        self._spool: Spool | None = None
        self._waiting: list[Spool] = []
        self._pause = _SEND_EVERY_S
        self._next_send = 0.0

    def __enter__(self) -> Self:
        if self._client:
            self._resources.enter_context(self._client)
            _deliver_left_behind(self._client)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._resources:
            if self._spool:
                self._waiting.append(self._spool)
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
        if self._destination.output and not self._output:
            try:
                self._destination.output.parent.mkdir(parents=True, exist_ok=True)
                self._output = self._resources.enter_context(self._destination.output.open("wb"))
            except OSError as error:
                raise OpboardError(f"cannot write {self._destination.output}: {error.strerror}") from None
        self._write(header.line())

    def add(self, results: Iterable[Result]) -> None:
        self.add_lines(b"".join(map(result_line, results)))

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
            try:
                spool.deliver(self._client)
            except ServerError:
                self._waiting.append(spool)

    def _write(self, lines: bytes) -> None:
        if self._output:
            self._output.write(lines)
            self._output.flush()

    def _back_off(self) -> None:
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_S)
        self._next_send = time.monotonic() + self._pause

    def _deliver_waiting(self, pauses: Iterable[float]) -> None:
        problem: ServerError | None = None
        for pause in pauses:
            if not self._client or not self._waiting or isinstance(problem, Refused):
                break
            time.sleep(pause)
            for spool in list(self._waiting):
                try:
                    spool.deliver(self._client)
                    self._waiting.remove(spool)
                except ServerError as error:
                    problem = error
        if problem and self._waiting:
            for spool in self._waiting:
                spool.release()
            paths = ", ".join(str(spool.path) for spool in self._waiting)
            problem.args = (f"{problem}. The results are kept in {paths}, and go with the next report to that server.",)
            raise problem


def _deliver_left_behind(client: Client) -> None:
    for spool in Spool.left_behind(client.server):
        try:
            spool.deliver(client)
        except ServerError as error:
            if isinstance(error, Unreachable) or (isinstance(error, Refused) and error.status == 401):
                spool.release()
                return
            log.warning("%s stays undelivered: %s", spool.path, error)
        except (ValueError, KeyError, TypeError):
            log.warning("%s stays undelivered: its first line is not a run", spool.path)
