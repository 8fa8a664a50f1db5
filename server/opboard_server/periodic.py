"""Work that a server process repeats in the background. Other processes may do the same at the same time."""

import logging
import threading

from opboard_server.database import Database
from opboard_server.errors import Unavailable

log = logging.getLogger(__name__)


class Periodic:
    """Does its `work` at the start, and then after each pause, or when it is woken."""

    pause_s: float

    def __init__(self, database: Database) -> None:
        self.database = database
        self.stopping = False
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=type(self).__name__, daemon=True)

    def work(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """Long work is cut short with the process: each of its transactions leaves a sound state."""
        self.stopping = True
        self.wake()
        self._thread.join(2)

    def _repeat(self) -> None:
        while not self.stopping:
            try:
                self.work()
            except Unavailable as error:
                log.warning("%s: %s", self._thread.name, error)
            except Exception:
                log.exception("%s failed", self._thread.name)
            self._woken.wait(self.pause_s)
            self._woken.clear()
