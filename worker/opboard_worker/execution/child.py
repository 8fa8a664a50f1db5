"""A child process: it loads the cases, and judges and times one at a time."""

import gc
import os
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection

import torch

from opboard.models import Result
from opboard_worker.backends.base import Case, Engine
from opboard_worker.backends.registry import import_vendors, open_backend
from opboard_worker.cases.catalogue import Catalogue
from opboard_worker.cases.definition import CaseKey
from opboard_worker.execution import messages
from opboard_worker.execution.messages import Batch, Inventory, Setup, Survey, Task
from opboard_worker.execution.serving import serve
from opboard_worker.throughput import add_throughput
from opboard_worker.timing import time_call
from opboard_worker.verdict.judge import Verdict, describe, judge
from opboard_worker.verdict.truths import Truths

_OUT_OF_MEMORY = re.compile(r"MemoryError|can't allocate memory|out of memory|std::bad_alloc")


class _Worker:
    def __init__(self, parent: Connection, setup: Setup) -> None:
        self._parent, self._setup = parent, setup
        torch.set_num_threads(setup.threads)
        import_vendors(setup.imports)
        self._engines = {name: open_backend(name) for name in (*setup.backends, setup.against) if name}
        self._catalogue = Catalogue(setup.sources)
        self._truths: Truths | None = None

    def survey(self, survey: Survey) -> Inventory:
        shared = {"torch": str(torch.__version__), "python": platform.python_version(), "threads": self._setup.threads}
        engines = self._engines.items()
        return Inventory(
            self._catalogue.keys(survey.selection),
            {name: engine.device.hardware() for name, engine in engines},
            {name: shared | engine.device.environment() | engine.environment() for name, engine in engines},
            frozenset(name for name, engine in engines if engine.foresees),
        )

    def work(self, batch: Batch) -> None:
        case_of = cache(self._catalogue.__getitem__)
        if batch.foresee:
            for backend in dict.fromkeys(task.backend for task in batch.tasks):
                with suppress(Exception):  # the cases then fend for themselves
                    self._engines[backend].foresee([case_of(key) for name, key in batch.tasks if name == backend])
            self._parent.send(messages.Foreseen())
        for task, following in zip(batch.tasks, [*batch.tasks[1:], None], strict=True):
            os.write(1, messages.NEXT_CASE)
            result = self._run(task, case_of, is_shared=following is not None and following.key == task.key)
            if result["status"] == "error" and _OUT_OF_MEMORY.search(result.get("message") or ""):
                result["status"] = "crash"  # so the next case gets a new process, with all of the memory
            is_sound = result["status"] == "pass" or self._engines[task.backend].device.is_usable()
            self._parent.send(messages.Done(result, result["status"] == "crash" or not is_sound))

    def _run(self, task: Task, case_of: Callable[[CaseKey], Case], is_shared: bool) -> Result:
        engine = self._engines[task.backend]
        against = self._engines.get(self._setup.against or "")
        truths, self._truths = self._truths, None
        try:
            case = case_of(task.key)
            if is_shared:
                self._truths = truths = truths or Truths(case, keep=True)
            verdict = judge(case, engine, None if against is engine else against, truths)
        except Exception as error:
            return task.key.result("error", describe(error))
        if self._setup.timing and "budget_used" in verdict.result:
            self._time(verdict, engine)
        return verdict.result

    def _time(self, verdict: Verdict, engine: Engine) -> None:
        result, program, ordinary = verdict.result, verdict.program, verdict.ordinary
        assert program and ordinary
        if program.compile_ns:
            result["compile_ns"] = program.compile_ns
        self._parent.send(messages.Quiet())
        self._parent.recv()
        try:
            result["times_ns"] = time_call(program, ordinary.call, engine.device)
        except Exception as error:
            # A call that cannot be repeated on its own leftovers has no time, but its verdict stands.
            if not engine.device.is_usable():
                result["status"], result["message"] = "crash", f"timing it left the device unusable: {describe(error)}"
        else:
            add_throughput(result, ordinary.call)


def _work_for(parent: Connection) -> None:
    gc.disable()
    worker = _Worker(parent, parent.recv())
    gc.freeze()  # torch's million objects need no collecting
    gc.set_threshold(20_000)
    gc.enable()
    parent.send(messages.Ready())
    while True:
        request = parent.recv()
        if isinstance(request, Survey):
            parent.send(worker.survey(request))
        else:
            worker.work(request)


if __name__ == "__main__":
    serve(_work_for)
