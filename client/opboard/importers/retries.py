"""pytest writes each failed try of a test that it runs again as a test that passed."""

from operator import itemgetter

from opboard.importers.outcomes import Batches, Report, Row

_HELD_BACK = 1000  # rows: under xdist, other tests end between two tries of one
_NAME = itemgetter(0, 1)
_PASSED_ON_A_RETRY = {"status": "pass", "message": "passed on a retry"}


def without_retried(batches: Batches, report: Report) -> Batches:
    held: list[Row] = []
    for batch in batches:
        if report.tool != "pytest":
            yield batch
            continue
        rows = _last_tries(held + batch)
        held = rows[-_HELD_BACK:]
        yield rows[:-_HELD_BACK]
    yield held


def _last_tries(rows: list[Row]) -> list[Row]:
    if len(set(map(itemgetter(1), rows))) == len(rows):
        return rows
    last = dict(zip(map(_NAME, rows), rows, strict=True))
    kept, retried = [], set()
    for row in rows:
        name, passed = _NAME(row), row[-1]["status"] == "pass"
        if passed and last[name] is not row:
            retried.add(name)
        else:
            kept.append((*row[:-1], _PASSED_ON_A_RETRY) if passed and name in retried else row)
    return kept
