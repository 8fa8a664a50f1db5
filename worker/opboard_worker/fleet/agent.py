"""Takes shares of jobs from a server, over outbound HTTP only, and runs them."""

import logging
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from opboard.client import Client
from opboard.destination import Destination
from opboard.errors import BadInput, OpboardError, Refused, ServerError, Unreachable
from opboard.jobs import AGENT_INFO, Lease
from opboard.models import clip, dumps, explain
from opboard.reporter import deliver_left_behind
from opboard_worker.execution.availability import availability
from opboard_worker.execution.messages import Setup
from opboard_worker.execution.runs import Request
from opboard_worker.fleet.checkout import Checkout
from opboard_worker.fleet.errands import Steps, in_child, list_devices, run_share
from opboard_worker.fleet.slots import Slot, slots_of

log = logging.getLogger(__name__)

_STEP_S = 0.1
_BEATS_A_LEASE = 12
_LEASE: TypeAdapter[Lease | None] = TypeAdapter(Lease | None)


@dataclass(frozen=True)
class Settings:
    """What the machine's owner allows. A job only chooses among it."""

    name: str
    sources: Mapping[str, str]  # by the suite's name
    backends: Sequence[str]  # none: all that can run here
    destination: Destination
    checkout: Checkout
    imports: tuple[str, ...] = ()
    timeout: float = 300.0
    jobs: int | None = None
    lease_s: float = 60.0


def run_agent(settings: Settings) -> None:
    """Until it is interrupted, or the server refuses it."""
    with Client(settings.destination.server, settings.destination.token) as client:
        agents = [_Agent(settings, slot, client) for slot in _slots(settings)]
        try:
            while True:
                for agent in agents:
                    agent.step()
                time.sleep(_STEP_S)
        finally:
            for agent in agents:
                agent.stop_work()
            with suppress(ServerError):
                deliver_left_behind(client)
                for agent in agents:
                    agent.leave()


def _slots(settings: Settings) -> list[Slot]:
    backends = settings.backends or [row.backend for row in availability(settings.imports) if row.missing is None]
    listing = in_child(list_devices, backends, settings.imports)
    try:
        while True:
            next(listing)
            time.sleep(_STEP_S)
    except StopIteration as done:
        return slots_of(done.value)


class _Agent:
    """One slot, which the server knows as an agent of its own."""

    def __init__(self, settings: Settings, slot: Slot, client: Client) -> None:
        self._settings, self._slot, self._client = settings, slot, client
        self._name = f"{settings.name}/{slot.device}"
        self._path = f"/agents/{uuid.uuid4()}"
        hardware = settings.destination.hardware
        self._offers = {one["backend"]: {**one, "hardware": hardware or one["hardware"]} for one in slot.offers}
        self._lease: str | None = None
        self._work: Steps[None] | None = None
        self._next_beat = 0.0
        self._is_connected: bool | None = None

    def step(self) -> None:
        if time.monotonic() >= self._next_beat:
            self._beat()
            self._next_beat = time.monotonic() + self._settings.lease_s / _BEATS_A_LEASE
        if self._work:
            try:
                next(self._work)
            except StopIteration:
                self._work, self._lease, self._next_beat = None, None, 0.0

    def stop_work(self) -> None:
        if self._work:
            self._work.close()
            self._work = None
            log.info("%s: stopped its share", self._name)

    def leave(self) -> None:
        self._client.request("DELETE", self._path)

    def _beat(self) -> None:
        """While the server is away, the work goes on into the spool."""
        try:
            lease = self._lease_in(self._client.request("PUT", self._path, body=self._description()))
        except Unreachable as error:
            if self._is_connected is not False:
                log.warning("%s: %s; it keeps trying", self._name, error)
            self._is_connected = False
            return
        if not self._is_connected:
            log.info("%s: connected to %s with %s", self._name, self._client.server, ", ".join(self._offers))
            self._is_connected = deliver_left_behind(self._client)
        if (lease and lease["id"]) != self._lease:
            self.stop_work()
            self._lease = lease["id"] if lease else None
            self._work = self._serve(lease) if lease else None

    def _lease_in(self, answer: Any) -> Lease | None:
        try:
            return _LEASE.validate_python(answer["lease"])
        except (ValidationError, KeyError, TypeError):
            raise OpboardError(f"{self._client.server} is not an opboard server: its answer is no lease") from None

    def _description(self) -> bytes:
        settings, checkout = self._settings, self._settings.checkout
        info = {
            "project": settings.destination.project,
            "name": self._name,
            "offers": list(self._offers.values()),
            "suites": list(settings.sources),
            "revision": checkout.revision(),
            "branch": checkout.branch(),
            "prepares": checkout.can_prepare,
            "lease_s": settings.lease_s,
        }
        try:
            return dumps(AGENT_INFO.validate_python(info))
        except ValidationError as error:
            raise BadInput(explain(error)) from None

    def _serve(self, lease: Lease) -> Steps[None]:
        what = f"job {lease['job']}, {lease['backend']!r}, shard {lease['shard']}/{lease['shards']}"
        log.info("%s: began %s", self._name, what)
        error = None
        try:
            yield from self._run(lease)
        except OpboardError as failure:
            error = clip(str(failure), 4000)
        log.log(
            logging.ERROR if error else logging.INFO, "%s: ended %s%s", self._name, what, f": {error}" if error else ""
        )
        while not self._give_back(lease, error):
            beat = self._next_beat
            while self._next_beat == beat:
                yield

    def _give_back(self, lease: Lease, error: str | None) -> bool:
        """False while the server is away."""
        if not deliver_left_behind(self._client):
            return False
        try:
            with suppress(Refused):  # the next heartbeat sorts that out
                self._client.request("POST", f"{self._path}/done", body=dumps({"lease": lease["id"], "error": error}))
        except Unreachable:
            return False
        return True

    def _run(self, lease: Lease) -> Steps[None]:
        settings, checkout = self._settings, self._settings.checkout
        if lease["suite"] not in settings.sources or lease["backend"] not in self._offers:
            raise OpboardError(f"it is not set up to run {lease['suite']!r} on {lease['backend']!r}")
        source = settings.sources[lease["suite"]]
        setup = Setup((source,), (lease["backend"],), timing=lease["timing"], imports=settings.imports)
        shard = (lease["shard"], lease["shards"])
        request = Request(setup, lease["selection"], shard, settings.timeout, settings.jobs, resume=True)
        revision = yield from checkout.acquire(lease["revision"])
        try:
            branch = lease["branch"] or checkout.branch()
            destination = replace(settings.destination, run_id=lease["run"], revision=revision, branch=branch)
            yield from in_child(run_share, request, destination, self._slot.environment)
        finally:
            checkout.release()
