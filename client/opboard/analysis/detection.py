"""One step of a series' analysis: from the changes known before a run to those known after it."""

from collections.abc import Iterable, Iterator, Sequence

from opboard.analysis import accuracy, status, times
from opboard.analysis.changes import Change
from opboard.analysis.history import Cases, History, Run


def detect(history: History, known: Sequence[Change]) -> list[Change]:
    """The changes that the head brings to light. Those in `known` that it ends are given their `outcome`.

    `known` holds the open regressions and the changes in the history's runs, in the order in which they were found.
    """
    return [change for kind in (status, accuracy, times) for change in kind.detect(history, known)]


def replay(runs: Iterable[Run], cases: Cases) -> Iterator[tuple[Run, list[Change]]]:
    """Each of a series' runs in turn, with what it brought to light."""
    earlier: list[Run] = []
    known: list[Change] = []
    for run in runs:
        history = History(earlier, run, cases)
        known = [change for change in known if change.is_open or change.run in history.place]
        found = detect(history, known)
        known += found
        earlier = history.runs
        yield run, found
