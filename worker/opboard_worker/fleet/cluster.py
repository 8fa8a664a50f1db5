"""Spreads a run over a Ray cluster. Each actor holds one device, and runs a `Pool` as a local run would."""

import hashlib
import logging
import os
import socket
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from opboard.errors import BadInput, OpboardError
from opboard.models import Result, Selection
from opboard_worker.cases.definition import CaseKey
from opboard_worker.execution.messages import Inventory, Refusal, Setup
from opboard_worker.execution.pool import Pool, children_for

log = logging.getLogger(__name__)

_RESOURCES = {"cpu": "CPU", "cuda": "GPU", "xpu": "GPU"}  # any other device goes by its own name, in capitals
_LARGEST_PART = 40  # cases for each child process


def _digests(sources: Sequence[str]) -> list[str]:
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in map(Path, sources) if path.is_file()]


class _Runner:
    """The actor."""

    def __init__(self, setup: Setup, timeout: float, jobs: int, folder: str) -> None:
        with suppress(OSError):
            os.chdir(folder)
        self._setup, self._jobs, self._pool = setup, jobs, Pool(setup, timeout)

    def survey(self, selection: Selection | None, digests: list[str]) -> Inventory | Refusal:
        if _digests(self._setup.sources) != digests:
            return Refusal("its case files are absent or differ: each node needs them at the same path")
        try:
            return self._pool.survey(selection)
        except OpboardError as error:
            return Refusal(str(error))

    def run(self, backends: Sequence[str], keys: Sequence[CaseKey]) -> list[tuple[str, Result]] | Refusal:
        try:
            return list(self._pool.run(backends, keys, self._jobs))
        except OpboardError as error:
            return Refusal(str(error))


class RayPool:
    """In the place of a `Pool`. An actor joins in whenever the cluster has room for it."""

    def __init__(self, address: str, setup: Setup, timeout: float, jobs: int | None) -> None:
        devices = {name.partition(":")[2] for name in setup.backends}
        if len(devices) > 1 or any(":" in device for device in devices):
            raise BadInput("--ray takes the backends of one kind of device, without its number: Ray hands them out")
        (device,) = devices
        device = device if device != "cpu" or not setup.against else setup.against.partition(":")[2]
        self._resource = _RESOURCES.get(device, device.upper())
        self._address, self._setup, self._timeout, self._jobs = address, setup, timeout, jobs
        self._children: dict[Any, int] = {}  # by actor, how many it runs
        self._idle: list[Any] = []
        self._busy: dict[Any, tuple[Any, list[CaseKey]]] = {}  # by future; no keys while the actor surveys
        self._backlog: deque[CaseKey] = deque()
        self._inventory: Inventory | None = None

    def __enter__(self) -> Self:
        try:
            place = urlsplit(f"//{self._address.rpartition('//')[2]}")
            if place.port:  # Ray itself would keep trying for many minutes
                socket.create_connection((place.hostname, place.port), 10).close()
            elif self._address != "auto":
                raise ValueError("write it as HOST:PORT or auto, for a cluster that is running")
            ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError, RayError) as error:
            raise OpboardError(f"cannot reach Ray at {self._address}: {' '.join(str(error).split())}") from None
        return self

    def __exit__(self, *_: object) -> None:
        ray.shutdown()

    def survey(self, selection: Selection | None, jobs: int = 1) -> Inventory:
        """The first actor to answer says what the run is of. One that differs from it is left out."""
        digests = _digests(self._setup.sources)
        for children, needs in self._places():
            actor = ray.remote(_Runner).options(**needs).remote(self._setup, self._timeout, children, str(Path.cwd()))
            self._children[actor] = children
            self._busy[actor.survey.remote(selection, digests)] = actor, []  # type: ignore[attr-defined]
        if not self._busy:
            raise OpboardError(f"the Ray cluster at {self._address} has no {self._resource}")
        while self._inventory is None:
            self._await_answer()
        return self._inventory

    def run(self, backends: Sequence[str], keys: Sequence[CaseKey], jobs: int) -> Iterator[tuple[str, Result]]:
        self._backlog = deque(keys)
        while self._backlog or any(part for _, part in self._busy.values()):
            while self._idle and self._backlog:
                actor = self._idle.pop()
                part = self._next_part(actor)
                self._busy[actor.run.remote(backends, part)] = actor, part
            yield from self._await_answer()

    def _places(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """One actor for each accelerator, or for all of a node's cores, so that nothing disturbs its timings."""
        for node in ray.nodes():  # type: ignore[no-untyped-call]
            count = int(node["Resources"].get(self._resource, 0)) if node["Alive"] else 0
            here = {"scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)}
            if self._resource != "CPU":
                device = {"num_gpus": 1} if self._resource == "GPU" else {"resources": {self._resource: 1}}
                yield from [(self._jobs or 1, {"num_cpus": 0, **device, **here})] * count
            elif count:
                yield self._jobs or children_for(count, self._setup), {"num_cpus": count, **here}

    def _next_part(self, actor: Any) -> list[CaseKey]:
        """Parts shrink towards the end, so that the actors finish together."""
        size = min(max(len(self._backlog) // (2 * sum(self._children.values())), 8), _LARGEST_PART)
        return [self._backlog.popleft() for _ in range(min(size * self._children[actor], len(self._backlog)))]

    def _await_answer(self) -> list[tuple[str, Result]]:
        (future,), _ = ray.wait(list(self._busy))
        actor, part = self._busy.pop(future)
        try:
            answer = ray.get(future)
        except RayError as error:
            reason = str(error).strip().splitlines()
            answer = Refusal(reason[0] if isinstance(error, RayActorError) else reason[-1])
        if isinstance(answer, Inventory):
            self._inventory = self._inventory or answer
            answer = [] if answer == self._inventory else Refusal("its hardware, versions or cases differ")
        if isinstance(answer, Refusal):
            self._drop(actor, part, answer.message)
            return []
        self._idle.append(actor)
        return list(answer)

    def _drop(self, actor: Any, part: list[CaseKey], why: str) -> None:
        ray.kill(actor)
        del self._children[actor]
        self._backlog.extend(part)
        if not self._children:
            raise OpboardError(f"no Ray worker is left; the last one: {why}")
        log.warning("the run goes on without one Ray worker: %s", why)
