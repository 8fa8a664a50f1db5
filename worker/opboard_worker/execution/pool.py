"""Spreads cases over child processes. A case that crashes or hangs costs only itself."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from multiprocessing.connection import wait
from typing import Any, Self

from opboard.errors import OpboardError
from opboard.models import Result, Selection, Status
from opboard_worker.cases.definition import CaseKey
from opboard_worker.execution.messages import Done, Inventory, Quiet, Ready, Refusal, Setup, Survey, Task
from opboard_worker.execution.process import Child

_LONGEST_START_S = 900.0
_CASES_WORTH_A_CHILD = 8


class _Backlog:
    """A child stays with one operator and dtype, whose cases are built together, until only others' are left."""

    def __init__(self, keys: Sequence[CaseKey]) -> None:
        self._groups = deque(deque(group) for _, group in groupby(keys, key=lambda key: key[:2]))
        self._taken: dict[Child, deque[CaseKey]] = {}
        self.remaining = len(keys)

    def next_for(self, child: Child) -> CaseKey:
        if not self._taken.get(child):
            self._taken[child] = self._groups.popleft() if self._groups else max(self._taken.values(), key=len)
        self.remaining -= 1
        return self._taken[child].popleft()


class Pool:
    def __init__(self, setup: Setup, timeout: float) -> None:
        self._setup, self._timeout = setup, timeout
        self._children: list[Child] = []
        self._wanting_quiet: deque[Child] = deque()  # the first has it, and all other children are stopped

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._children:
            self._children.pop().end()

    def survey(self, selection: Selection | None) -> Inventory:
        child = Child(self._setup)
        self._children.append(child)
        child.send(Survey(selection))
        while True:
            for _, message in self._messages():
                if isinstance(message, Inventory):
                    child.is_ready = True
                    return message
                if not isinstance(message, Ready):
                    raise self._cannot_start(child, message)

    def run(self, backend: str, keys: Sequence[CaseKey], jobs: int) -> Iterator[Result]:
        backlog = _Backlog(keys)
        jobs = min(jobs, 1 + len(keys) // _CASES_WORTH_A_CHILD)
        while len(self._children) > jobs:
            self._children.pop().end()
        while backlog.remaining or any(child.task for child in self._children):
            while backlog.remaining and len(self._children) < jobs and not self._wanting_quiet:
                self._children.append(Child(self._setup))
            for child in self._children:
                if child.is_ready and not child.task and backlog.remaining:
                    child.begin(Task(backend, backlog.next_for(child)))
            results = [result for child, message in self._messages() if (result := self._handle(child, message))]
            self._share_the_machine()
            yield from results

    def _messages(self) -> Iterator[tuple[Child, Any]]:
        """Waits for children to speak. Yields None for one that died, and `TimeoutError` for one that took too long."""
        running = [self._wanting_quiet[0]] if self._wanting_quiet else list(self._children)
        start = time.monotonic()
        ends: list[Any] = [end for child in running for end in (child.connection, child.output)]
        ready: list[Any] = wait(ends, timeout=0.25)
        waited = time.monotonic() - start
        for child in running:
            child.seconds_busy += waited
            if child.output in ready:
                child.read_output()
            if child.connection in ready:
                yield child, child.receive()
            elif child.seconds_busy > self._patience_with(child):
                yield child, TimeoutError

    def _patience_with(self, child: Child) -> float:
        if not child.is_ready:
            return max(self._timeout, _LONGEST_START_S)
        return self._timeout if child.task else math.inf

    def _handle(self, child: Child, message: Any) -> Result | None:
        if isinstance(message, Ready):
            child.is_ready = True
            return None
        if isinstance(message, Quiet):
            self._wanting_quiet.append(child)
            return None
        if child in self._wanting_quiet:
            self._wanting_quiet.remove(child)
        task, child.task = child.task, None
        if not child.is_ready:
            raise self._cannot_start(child, message)
        if isinstance(message, Done) and message.result["status"] != "crash":
            return message.result
        self._children.remove(child)
        how, output = child.end(grace=2.0 if message is None else 0.0)
        if isinstance(message, Done):
            return message.result
        status: Status = "crash" if message is None else "timeout"
        what = f"its process {how}" if message is None else f"no answer within {self._timeout:g} s"
        return task.key.result(status, f"{what}\n{output}".strip()) if task else None

    def _share_the_machine(self) -> None:
        """Nothing else of ours runs while a case is timed."""
        timed = self._wanting_quiet[0] if self._wanting_quiet else None
        for child in self._children:
            child.set_paused(timed is not None and child is not timed)
        if timed and not timed.has_quiet:
            timed.has_quiet = True
            timed.send(Quiet())

    def _cannot_start(self, child: Child, message: Any) -> OpboardError:
        self._children.remove(child)
        how, output = child.end(grace=2.0 if message is None else 0.0)
        if isinstance(message, Refusal):
            return OpboardError(message.message)
        what = how if message is None else "hung"
        last_line = output.rpartition("\n")[2].strip()
        return OpboardError(f"the process that loads {', '.join(self._setup.sources)} {what}: {last_line}".rstrip(": "))
