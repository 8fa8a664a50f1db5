"""Cases that cannot make up their mind."""

from sqlalchemy import Connection

from opboard.analysis.history import CaseKey, History
from opboard.analysis.status import flaky
from opboard_server.analysis.series import ANALYSED, ONE_HISTORY_AT_ONCE, Series, cases_of, load
from opboard_server.cache import Cache
from opboard_server.runs.store import Run

_found = Cache[list[CaseKey]](100_000, lambda keys: 100 + len(keys))


def flaky_cases(connection: Connection, run: Run) -> list[CaseKey]:
    """Those that flipped three times or more in the last 20 runs of this run's series, up to it."""
    earlier = Series(connection, run).before(run, ANALYSED, timed=False)

    def find() -> list[CaseKey]:
        runs = load(connection, *earlier, run)
        history = History(runs[:-1], runs[-1], cases_of(connection, run.project_id))
        return sorted(map(history.cases.keys.__getitem__, history.ids[flaky(history.status)].tolist()))

    with ONE_HISTORY_AT_ONCE:
        return _found.get(connection, (run.key, run.batches, *(one.key for one in earlier)), find)
