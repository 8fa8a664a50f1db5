"""A child process: it loads the cases, and judges and times one at a time."""

import ctypes
import faulthandler
import platform
import signal
import sys
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from opboard.errors import OpboardError
from opboard.models import Result
from opboard_worker.backends.registry import open_backend
from opboard_worker.cases.catalogue import Catalogue
from opboard_worker.execution.messages import Done, Inventory, Quiet, Ready, Refusal, Setup, Survey, Task
from opboard_worker.timing import time_call
from opboard_worker.verdict.judge import describe, judge

_PR_SET_PDEATHSIG = 1


class _Worker:
    def __init__(self, parent: Connection, setup: Setup) -> None:
        self._parent, self._setup = parent, setup
        torch.set_num_threads(setup.threads)
        self._engines = {name: open_backend(name) for name in (*setup.backends, setup.against) if name}
        self._catalogue = Catalogue(setup.sources)

    def survey(self, survey: Survey) -> Inventory:
        shared = {"torch": str(torch.__version__), "python": platform.python_version(), "threads": self._setup.threads}
        return Inventory(
            self._catalogue.keys(survey.selection),
            {name: engine.device.hardware() for name, engine in self._engines.items()},
            {
                name: shared | engine.device.environment() | engine.environment()
                for name, engine in self._engines.items()
            },
        )

    def run(self, task: Task) -> Result:
        engine = self._engines[task.backend]
        against = self._engines.get(self._setup.against or "")
        try:
            verdict = judge(self._catalogue[task.key], engine, None if against is engine else against)
        except Exception as error:
            return task.key.result("error", describe(error))
        result = verdict.result
        if self._setup.timing and verdict.program and verdict.ordinary and "budget_used" in result:
            self._parent.send(Quiet())
            self._parent.recv()
            # A call that cannot be repeated on its own leftovers has no time, but its verdict stands.
            with suppress(Exception):
                result["times_ns"] = time_call(verdict.program, verdict.ordinary.call, engine.device)
            if verdict.program.compile_ns:
                result["compile_ns"] = verdict.program.compile_ns
        return result


def main() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable()
    warnings.simplefilter("ignore")
    sys.path.append(str(Path.cwd()))
    parent = Connection(int(sys.argv[1]))
    with suppress(EOFError, BrokenPipeError):
        try:
            worker = _Worker(parent, parent.recv())
            parent.send(Ready())
            while True:
                request = parent.recv()
                parent.send(worker.survey(request) if isinstance(request, Survey) else Done(worker.run(request)))
        except OpboardError as error:
            parent.send(Refusal(str(error)))


if __name__ == "__main__":
    main()
