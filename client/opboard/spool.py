"""Results on disk until the server has acknowledged them.

A spool is a results file of one run. Its writer holds a lock on it, so a spool whose lock is free
was left by a process that ended, and the next one that reports to the same server delivers it.
"""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import orjson
import platformdirs
from filelock import FileLock, Timeout

from opboard.results_file import RunHeader, parse_header

if TYPE_CHECKING:
    from opboard.client import Client

_END = b"\n"  # an empty line: the writer said that the run was over


def spool_folder(server: str) -> Path:
    root = os.environ.get("OPBOARD_SPOOL") or platformdirs.user_state_path("opboard") / "spool"
    return Path(root) / hashlib.sha256(server.encode()).hexdigest()[:16]


class Spool:
    def __init__(self, path: Path) -> None:
        """Take the spool at `path`. Raises `Timeout` when a live process has it."""
        self.path = path
        self._lock = FileLock(path.with_suffix(".lock"), thread_local=False, blocking=False)
        self._lock.acquire()
        self._header: RunHeader | None = None
        self._sent_bytes = 0
        self._sent_results = 0
        self._ended = False

    @classmethod
    def create(cls, server: str, header: RunHeader) -> Self:
        folder = spool_folder(server)
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        spool = cls(folder / f"{uuid.uuid4().hex}.jsonl")
        spool.append(header.line())
        return spool

    @classmethod
    def left_behind(cls, server: str) -> Iterator[Self]:
        for path in sorted(spool_folder(server).glob("*.jsonl")):
            with suppress(Timeout):
                spool = cls(path)
                if path.exists():
                    yield spool
                spool.release()

    def append(self, lines: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(lines)

    def end(self) -> None:
        self.append(_END)

    def send(self, client: "Client") -> None:
        """Post what the server has not acknowledged yet. Repeats are harmless, so any failure may be retried."""
        with self.path.open("rb") as file:
            os.fsync(file.fileno())
            if self._header is None:
                first = file.readline()
                if not first.endswith(b"\n"):
                    return
                header = parse_header(orjson.loads(first)["run"])
                client.put_run(header.id, header.info)
                self._header, self._sent_bytes = header, len(first)
            file.seek(self._sent_bytes)
            # A line without its end is one that a killed writer did not complete.
            while lines := [line for line in file.readlines(8 * 2**20) if line.endswith(b"\n")]:
                results = [line for line in lines if line != _END]
                client.post_encoded_results(self._header.id, results)
                self._sent_bytes += sum(map(len, lines))
                self._sent_results += len(results)
                self._ended = lines[-1] == _END

    def deliver(self, client: "Client") -> None:
        """Send the rest, finish the run unless it was cut short, and remove the spool."""
        self.send(client)
        header = self._header
        if header and header.is_complete_with(self._sent_results) and (self._ended or header.expected is not None):
            for shard in header.finishes():
                client.finish_run(header.id, shard)
        self.discard()

    def set_aside(self) -> Path:
        """Keep the results, as a results file that is not offered to the server again."""
        kept = self.path.rename(self.path.with_suffix(".refused"))
        self.release()
        return kept

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self.release()

    def release(self) -> None:
        if self._lock.is_locked:
            self._lock.release()
            if not self.path.exists():
                self.path.with_suffix(".lock").unlink(missing_ok=True)
