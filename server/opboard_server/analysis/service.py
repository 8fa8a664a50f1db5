"""A run's analysis. One that arrives late takes its place, and the runs after it are analysed again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from opboard.analysis import history
from opboard.analysis.detection import detect
from opboard.analysis.history import History
from opboard_server.analysis import grouping, records
from opboard_server.analysis.records import Record
from opboard_server.analysis.series import ANALYSED, Series, cases_of, load
from opboard_server.runs.store import Run, update_run
from opboard_server.schema import changes


@dataclass
class _Replay:
    records: list[Record]
    run_keys: set[int]
    reached_end: bool


def analyse(connection: Connection, run: Run) -> list[int]:
    """Record what the run changes. The answer is the ids of the causes that people have yet to hear of."""
    head = load(connection, run)
    update_run(connection, run, timed=head.is_timed)
    if not len(head.snapshot):
        return []
    series = Series(connection, run)
    later = series.after(run)
    earlier = series.before(run, ANALYSED, timed=head.is_timed or bool(later))
    wanted = [records.lasting(series.stream_ids), records.steps_found_in([one.key for one in earlier])]
    if later:
        later_keys = series.keys_after(run)
        ended_later = changes.c.stream_id.in_(series.stream_ids) & changes.c.closed_key.in_(later_keys)
        wanted += [changes.c.found_key.in_(later_keys), ended_later]
    place = {one.key: index for index, one in enumerate([*earlier, run, *later])}
    stored = sorted(records.read(connection, *wanted), key=lambda record: place.get(record.found_key, -1))

    replay = _replay(connection, [load(connection, one) for one in earlier], head, later, stored, run.project_id)
    by_key = {record.change.key: record for record in stored}
    found = [record for record in replay.records if record.change.key is None]
    gone = _inherit(found, [record for record in stored if record.found_key in replay.run_keys])
    for record in replay.records:
        old = by_key.get(record.change.key)
        if old and record.change.is_open and not replay.reached_end:
            record.closed_key = old.closed_key
            record.change.outcome, record.change.excuse = old.change.outcome, old.change.excuse

    touched = grouping.assign(connection, found, gone, {one.key: one for one in (*earlier, run, *later)})
    altered = [record for record in replay.records if _is_altered(record, by_key.get(record.change.key))]
    records.remove(connection, gone)
    records.rewrite(connection, altered)
    records.add(connection, [record for record in found if record.change.key is None])
    grouping.refresh(connection, touched)
    return grouping.announce(connection, {record.cause_id for record in (*found, *altered) if record.state == "open"})


def _replay(
    connection: Connection,
    earlier: list[history.Run],
    head: history.Run,
    later: Sequence[Run],
    stored: Sequence[Record],
    project_id: int,
) -> _Replay:
    """Analyse `head` and the runs after it, until it makes no more difference to them."""
    cases = cases_of(connection, project_id)
    ahead = {run.key for run in later}
    known = [replace(record, change=copy(record.change)) for record in stored if record.found_key not in ahead]
    for record in known:
        if record.closed_key in ahead:
            record.closed_key = record.change.outcome = None
    done: set[int] = set()
    for run in (None, *later):
        past = History(earlier, load(connection, run) if run else head, cases)
        earlier = past.runs
        done.add(past.head.key)
        ahead.discard(past.head.key)
        relevant = [record.change for record in known if record.change.is_open or record.change.run in past.place]
        known += [Record(change, past.head.key) for change in detect(past, relevant)]
        for record in known:
            if record.change.outcome and record.closed_key is None:
                record.closed_key = past.head.key
        if ahead and head.key not in past.place and _outlook(known, past, ahead) == _outlook(stored, past, ahead):
            break
    return _Replay(known, done, not ahead)


def _outlook(all_records: Iterable[Record], past: History, ahead: set[int]) -> set[tuple[object, ...]]:
    """All that the analysis of the runs `ahead` would take from the records."""
    seen: set[tuple[object, ...]] = set()
    for record in all_records:
        change = record.change
        is_open = change.worse and (record.closed_key is None or record.closed_key in ahead)
        if record.found_key not in ahead and (is_open or (change.measure and change.run in past.place)):
            seen.add((change.kind, change.case, change.run, change.worse, is_open))
    return seen


def _inherit(found: Sequence[Record], stale: Sequence[Record]) -> list[Record]:
    """Let what was found again keep its row, and so its triage. The answer is the rows that nothing claims."""
    unclaimed = defaultdict(list)
    for old in stale:
        unclaimed[old.change.kind, old.change.case, old.change.worse].append(old)
    for exactly in (True, False) if stale else ():
        for record in found:
            change = record.change
            candidates = unclaimed.get((change.kind, change.case, change.worse), [])
            match = next((old for old in candidates if not exactly or old.change.run == change.run), None)
            if match and change.key is None:
                candidates.remove(match)
                change.key, record.cause_id = match.change.key, match.cause_id
    return [old for candidates in unclaimed.values() for old in candidates]


def _is_altered(record: Record, old: Record | None) -> bool:
    def facts(one: Record) -> tuple[object, ...]:
        change = one.change
        what = (change.run, change.last_good, change.before, change.after, change.size)
        return *what, one.state, one.found_key, one.closed_key, one.cause_id

    return old is not None and facts(record) != facts(old)
