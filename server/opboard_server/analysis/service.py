"""A run's analysis. One that arrives late takes its place, and the runs after it are analysed again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from opboard.analysis import history
from opboard.analysis.detection import detect
from opboard.analysis.history import History
from opboard_server.analysis import grouping, records
from opboard_server.analysis.records import Record
from opboard_server.analysis.series import ANALYSED, Series, cases_of, load
from opboard_server.regressions.tallies import recount
from opboard_server.runs.store import Run, update_run
from opboard_server.schema import changes


@dataclass
class _Replay:
    kept: list[Record]  # those found before the run, as they now stand
    found: list[Record]
    run_keys: set[int]
    reached_end: bool


def analyse(connection: Connection, run: Run) -> list[int]:
    """Record what the run changes. The answer is the ids of the causes that people have yet to hear of."""
    (head,) = load(connection, run)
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
    if run.timed is not None:  # analysed before, when a run that is now deleted came first
        wanted += [changes.c.stream_id.in_(series.stream_ids) & (changes.c.closed_key == run.key)]
        wanted += [changes.c.found_key == run.key]
    place = {one.key: index for index, one in enumerate([*earlier, run, *later])}
    stored = sorted(records.read(connection, *wanted), key=lambda record: place.get(record.found_key, -1))

    replay = _replay(connection, load(connection, *earlier), head, later, stored, run.project_id)
    gone = _inherit(replay.found, [record for record in stored if record.found_key in replay.run_keys])
    for record in (*replay.kept, *replay.found) if not replay.reached_end else ():
        if record.change.is_open:
            record.restore()
    restated = [record for record in replay.kept if (record.state, record.closed_key) != record.stored]

    written = (*gone, *restated, *replay.found)
    left = {record.cause_id for record in written}
    touched = grouping.assign(connection, replay.found, gone, {one.key: one for one in (*earlier, run, *later)})
    records.remove(connection, gone)
    records.restate(connection, restated)
    records.rewrite(connection, [record for record in replay.found if record.stored])
    records.add(connection, [record for record in replay.found if not record.stored])
    recount(connection, left | {record.cause_id for record in written})
    grouping.refresh(connection, touched)
    return grouping.announce(connection, {one.cause_id for one in (*replay.found, *restated) if one.state == "open"})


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
    ahead = {head.key, *(run.key for run in later)}
    kept = [record for record in stored if record.found_key not in ahead]
    for record in kept:
        if record.closed_key in ahead:
            record.closed_key = record.change.outcome = None
    found: list[Record] = []
    done: set[int] = set()
    for run in (None, *later):
        past = History(earlier, load(connection, run)[0] if run else head, cases)
        earlier, key = past.runs, past.head.key
        done.add(key)
        ahead.discard(key)
        known = [one for one in (*kept, *found) if one.change.is_open or one.change.run in past.place]
        found += [Record(change, key) for change in detect(past, [record.change for record in known])]
        for record in known:
            if record.change.outcome and record.closed_key is None:
                record.closed_key = key
        if ahead and head.key not in past.place:
            now = ((record, record.closed_key) for record in (*kept, *found))
            then = ((record, record.stored and record.stored[1]) for record in stored)
            if _outlook(now, past, ahead) == _outlook(then, past, ahead):
                break
    return _Replay(kept, found, done, not ahead)


def _outlook(closings: Iterable[tuple[Record, int | None]], past: History, ahead: set[int]) -> set[tuple[object, ...]]:
    """All that the analysis of the runs `ahead` would take from these records, each with the run that closed it."""
    seen: set[tuple[object, ...]] = set()
    for record, closed_key in closings:
        change = record.change
        is_open = change.worse and (closed_key is None or closed_key in ahead)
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
                change.key, record.cause_id, record.stored = match.change.key, match.cause_id, match.stored
    return [old for candidates in unclaimed.values() for old in candidates]
