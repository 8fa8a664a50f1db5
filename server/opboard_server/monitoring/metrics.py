"""What `/metrics` shows: this process's requests, and the queues that all processes share."""

from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection, Table, func, select

from opboard.jobs import ACTIVE
from opboard_server.database import Database
from opboard_server.errors import Unavailable
from opboard_server.fleet.agents import list_agents
from opboard_server.schema import deliveries, jobs, runs

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("opboard_requests", "Answers given", ["method", "route", "status"], registry=registry)
        self.seconds = Histogram(
            "opboard_request_seconds", "Time to answer", ["method", "route"], buckets=_SECONDS, registry=registry
        )
        self.results = Counter("opboard_results_stored", "Results taken in, without repeats", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        try:
            with self._database.read() as connection:
                gauges = list(_queues(connection))
        except Unavailable:
            gauges = []
        yield from gauges
        yield GaugeMetricFamily("opboard_database_up", "Whether the database answers", bool(gauges))


def _queues(connection: Connection) -> Iterator[Metric]:
    def in_states(table: Table, *states: str) -> dict[str, int]:
        query = select(table.c.state, func.count()).where(table.c.state.in_(states)).group_by(table.c.state)
        return dict.fromkeys(states, 0) | dict(connection.execute(query).all())

    yield _by_state("runs", "Runs that are not finished", in_states(runs, "open", "analysing", "abandoned"))
    yield _by_state("jobs", "Jobs that have not ended", in_states(jobs, *ACTIVE))
    alive = Tally(agent.is_alive for agent in list_agents(connection))
    yield _by_state("agents", "Agents", {"alive": alive[True], "silent": alive[False]})
    waiting = connection.scalar(select(func.count()).where(deliveries.c.due_at.is_not(None)))
    yield GaugeMetricFamily("opboard_webhook_messages_waiting", "Messages not delivered yet", waiting)


def _by_state(name: str, meaning: str, counts: dict[str, int]) -> Metric:
    gauge = GaugeMetricFamily(f"opboard_{name}", meaning, labels=["state"])
    for state, count in counts.items():
        gauge.add_metric([state], count)
    return gauge
