"""Spreads cases over child processes. A case that crashes or hangs costs only itself."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.connection import wait
from typing import Any, Self

from opboard.errors import OpboardError
from opboard.models import Result, Selection, Status
from opboard_worker.cases.definition import CaseKey
from opboard_worker.execution.backlog import batches
from opboard_worker.execution.messages import Batch, Done, Foreseen, Inventory, Quiet, Ready, Refusal, Setup, Survey
from opboard_worker.execution.process import Child

_LONGEST_START_S = 900.0
_FORESIGHT_S = 5.0  # for each task of a batch, beyond the timeout
_POLL_S = 0.25
_CASES_WORTH_A_CHILD = 8
_MOST_DEFAULT_CHILDREN = 8  # each holds a torch of its own


def children_for(cores: int, setup: Setup) -> int:
    return max(1, min(cores // setup.threads, _MOST_DEFAULT_CHILDREN))


class Pool:
    def __init__(self, setup: Setup, timeout: float) -> None:
        self._setup, self._timeout = setup, timeout
        self._children: list[Child] = []
        self._backlog: deque[Batch] = deque()
        self._foreseeing: frozenset[str] = frozenset()
        self._wanting_quiet: deque[Child] = deque()  # the first has it, and all other children are stopped
        self._last_look = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._children:
            self._children.pop().end()

    def survey(self, selection: Selection | None, jobs: int = 1) -> Inventory:
        """The other children of `jobs` start meanwhile."""
        for _ in range(jobs):
            self._start_child()
        self._children[0].send(Survey(selection))
        while True:
            for child, message in self._messages():
                if isinstance(message, Inventory):
                    self._foreseeing = message.foreseeing
                    return message
                if not isinstance(message, Ready):
                    raise self._cannot_start(child, message)
                child.is_ready = True

    def run(self, backends: Sequence[str], keys: Sequence[CaseKey], jobs: int) -> Iterator[tuple[str, Result]]:
        """Yields each result with its backend."""
        jobs = min(jobs, 1 + len(keys) // _CASES_WORTH_A_CHILD)
        self._backlog = batches(backends, keys, jobs, not self._foreseeing.isdisjoint(backends))
        while len(self._children) > jobs:
            self._children.pop().end()
        while self._backlog or any(child.tasks for child in self._children):
            if not self._wanting_quiet:
                self._hand_out(jobs)
            results = [result for child, message in self._messages() if (result := self._handle(child, message))]
            # Before the next timing begins, as reporting is work too.
            yield from results
            self._share_the_machine()

    def _start_child(self) -> None:
        self._children.append(Child("opboard_worker.execution.child", self._setup.threads))
        self._children[-1].send(self._setup)

    def _hand_out(self, jobs: int) -> None:
        for child in list(self._children) if self._backlog else ():
            if child.is_ready and not child.tasks and child.has_outgrown_its_start():
                self._children.remove(child)
                child.end()
        while self._backlog and len(self._children) < jobs:
            self._start_child()
        for child in self._children:
            if child.is_ready and not child.tasks and self._backlog:
                child.begin(self._backlog.popleft())

    def _messages(self) -> Iterator[tuple[Child, Any]]:
        """Waits for children to speak. Yields None for one that died, and `TimeoutError` for one that took too long."""
        running = [self._wanting_quiet[0]] if self._wanting_quiet else list(self._children)
        ends: list[Any] = [end for child in running for end in (child.connection, child.output)]
        ready: list[Any] = wait(ends, timeout=_POLL_S)
        # A longer gap means that this process was held up, and a child may have been waiting for it.
        now = time.monotonic()
        passed, self._last_look = min(now - self._last_look, 2 * _POLL_S), now
        for child in running:
            child.seconds_busy += passed
            if child.output in ready:
                child.read_output()
            if child.connection in ready:
                yield child, child.receive()
            elif child.seconds_busy > _POLL_S and child.has_died():
                yield child, None
            elif child.seconds_busy > self._patience_with(child):
                yield child, TimeoutError

    def _patience_with(self, child: Child) -> float:
        if not child.is_ready:
            return max(self._timeout, _LONGEST_START_S)
        if child.is_foreseeing:
            return self._timeout + _FORESIGHT_S * len(child.tasks)
        return self._timeout if child.tasks else math.inf

    def _handle(self, child: Child, message: Any) -> tuple[str, Result] | None:
        if isinstance(message, Ready):
            child.is_ready = True
        elif isinstance(message, Foreseen):
            child.is_foreseeing = False
        elif isinstance(message, Quiet):
            self._wanting_quiet.append(child)
        elif not child.is_ready:
            raise self._cannot_start(child, message)
        else:
            if child in self._wanting_quiet:
                self._wanting_quiet.remove(child)
            child.has_quiet = False
            if isinstance(message, Done) and not message.broke_the_device:
                return child.tasks.popleft().backend, message.result
            return self._replace(child, message)
        return None

    def _replace(self, child: Child, message: Any) -> tuple[str, Result] | None:
        """The rest of its batch goes to a new process."""
        how, output = self._end(child, message)
        # Which case spoiled the foresight is not known yet: it shows when they run one by one.
        task = child.tasks.popleft() if child.tasks and not child.is_foreseeing else None
        if child.tasks:
            self._backlog.appendleft(Batch(list(child.tasks), child.may_foresee and not child.is_foreseeing))
        if task is None:
            return None
        if isinstance(message, Done):
            return task.backend, message.result
        status: Status = "timeout" if message is TimeoutError else "crash"
        what = f"no answer within {self._timeout:g} s" if message is TimeoutError else f"its process {how}"
        return task.backend, task.key.result(status, f"{what}\n{output}".strip())

    def _share_the_machine(self) -> None:
        """Nothing else of ours runs while a case is timed."""
        timed = self._wanting_quiet[0] if self._wanting_quiet else None
        for child in self._children:
            child.set_paused(timed is not None and child is not timed)
        if timed and not timed.has_quiet:
            timed.has_quiet = True
            timed.send(Quiet())

    def _end(self, child: Child, message: Any) -> tuple[str, str]:
        self._children.remove(child)
        return child.end(grace=2.0 if message is None else 0.0)

    def _cannot_start(self, child: Child, message: Any) -> OpboardError:
        how, output = self._end(child, message)
        if isinstance(message, Refusal):
            return OpboardError(message.message)
        what = how if message is None else "hung"
        last_line = output.rpartition("\n")[2].strip()
        return OpboardError(f"the process that loads {', '.join(self._setup.sources)} {what}: {last_line}".rstrip(": "))
