"""Work that a server process repeats in the background. Other processes may do the same at the same time."""

import logging
import threading
from collections.abc import Callable

from opboard_server.errors import Unavailable

log = logging.getLogger(__name__)


class Periodic:
    """Calls `work` at the start, and then after each pause."""

    def __init__(self, name: str, pause_s: float, work: Callable[[], object]) -> None:
        self._pause_s, self._work = pause_s, work
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Long work is cut short with the process: each of its transactions leaves a sound state."""
        self._stopping.set()
        self._thread.join(2)

    def _repeat(self) -> None:
        while not self._stopping.is_set():
            try:
                self._work()
            except Unavailable as error:
                log.warning("%s: %s", self._thread.name, error)
            except Exception:
                log.exception("%s failed", self._thread.name)
            self._stopping.wait(self._pause_s)
