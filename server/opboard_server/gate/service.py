"""The gate and the comparison, on stored runs."""

from sqlalchemy import Connection, select

from opboard.analysis.compare import Comparison, compare
from opboard.analysis.gate import Triaged, incomplete, judge
from opboard.analysis.history import History
from opboard.gate_report import GateReport, add_messages
from opboard_server.analysis import records
from opboard_server.analysis.series import ONE_HISTORY_AT_ONCE, Series, cases_of, load
from opboard_server.database import among
from opboard_server.errors import Invalid
from opboard_server.gate.base import default_base
from opboard_server.projects.catalog import catalog
from opboard_server.projects.store import get_project, main_branch
from opboard_server.regressions.states import TRIAGED, is_in, state
from opboard_server.results.store import read_results
from opboard_server.runs.store import COMPLETE, Run
from opboard_server.schema import changes, runs


def compare_runs(connection: Connection, base: Run, head: Run) -> Comparison:
    _check_project(base, head)
    one, other = load(connection, base, head)
    return compare(one, other, cases_of(connection, head.project_id))


def gate(connection: Connection, head: Run, base: Run | None = None) -> GateReport:
    if base:
        _check_project(base, head)
    if base and base.key == head.key:
        raise Invalid("base: a run cannot be its own base")
    for name, run in (("the run", head), ("the base", base)):
        if run and not run.is_complete:
            return incomplete(head.id, head.public(), _unfinished(name, run))
    if not head.batches:
        return incomplete(head.id, head.public(), "the run is empty: run it again, and see that its results arrive")
    if base:
        return _judge(connection, head, base)

    main = main_branch(connection, get_project(connection, head.project))
    base = default_base(connection, head, main) if main else None
    if base is None:
        return incomplete(head.id, head.public(), _how_to_get_a_base(head, main))
    report = _judge(connection, head, base)
    if head.base_revision and base.revision != head.base_revision:
        report["notes"].append(f"{main} has no finished run at {head.base_revision}, so an earlier one is the base.")
    return report


def _judge(connection: Connection, head: Run, base: Run) -> GateReport:
    series, (loaded,) = Series(connection, base), load(connection, head)
    earlier = [*series.before(base, runs.c.state.in_(COMPLETE), runs.c.key != head.key, timed=loaded.is_timed), base]
    known = [record.change for record in records.read(connection, records.steps_found_in([run.key for run in earlier]))]
    cases, triaged = cases_of(connection, head.project_id), _triaged(connection, series, head, base)
    with ONE_HISTORY_AT_ONCE:
        report = judge(History(load(connection, *earlier), loaded, cases), known, triaged)
    ids = catalog(connection, head.project_id).ids
    add_messages(report, lambda keys: read_results(connection, head, [ids[key] for key in keys]))
    return report


def _triaged(connection: Connection, series: Series, head: Run, base: Run) -> list[Triaged]:
    """What people have decided on the base's branch, and on the run's own."""
    own = Series(connection, head).stream_ids
    chosen = changes.c.stream_id.in_({*series.stream_ids, *own}) & is_in(TRIAGED)
    is_later = changes.c.run_key.in_(series.keys_after(base)) | changes.c.stream_id.not_in(series.stream_ids)
    facts = {
        key: (now, later)
        for key, now, later in connection.execute(select(changes.c.key, state(), is_later).where(chosen))
    }
    found = [record.change for record in records.read(connection, among(connection, changes.c.key, facts))]
    return [Triaged(change, facts[change.key][0], not facts[change.key][1]) for change in found]


def _check_project(base: Run, head: Run) -> None:
    if base.project_id != head.project_id:
        raise Invalid(f"base: run {base.id!r} belongs to another project than {head.id!r}")


def _unfinished(name: str, run: Run) -> str:
    if run.state == "abandoned":
        return f"{name} was abandoned before it finished: run it again"
    done = f" ({len(run.finished_shards)} of its {run.shards} shards have)" if run.shards > 1 else ""
    return f"{name} has not finished{done}: ask again when it has"


def _how_to_get_a_base(head: Run, main: str | None) -> str:
    what = f"{f'suite {head.suite}' if head.suite else 'these cases'} on {head.backend} and {head.hardware}"
    if main is None:
        return (
            f"no base, as the project has no run on main or master: report {what} from one of them, "
            "set the project's main branch, or name a run with --base"
        )
    return f"no base: report {what} from an earlier revision of {main}, or name a run with --base"
