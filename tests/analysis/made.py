"""Made-up runs, and short ways to analyse them without a server."""

from opboard.analysis.detection import replay
from opboard.analysis.gate import judge
from opboard.analysis.history import History, runs_of
from tests.support.servers import result

OPS = ("sum", "exp", "cat", "mm", "add", "tanh")
INFO = {"project": "kernels", "backend": "eager:cpu", "hardware": "Xeon", "revision": "r"}


def suite(**changed):
    """One passing case for each of OPS. An operator's argument replaces fields of its result; None leaves it out."""
    usual = {"max_abs_error": 1e-13, "times_ns": [1000], "input_digest": "a"}
    ops = [op for op in dict.fromkeys((*OPS, *changed)) if changed.get(op, {}) is not None]
    return [result(op, **{**usual, **changed.get(op, {})}) for op in ops]


def timed(factors):
    return [result(f"op{index}", times_ns=[1000 * (index + 1) * factor]) for index, factor in enumerate(factors)]


def _runs(story):
    described = [step if isinstance(step, tuple) else (step, {}) for step in story]
    return runs_of(*((f"run{at}", {**INFO, **info}, results) for at, (results, info) in enumerate(described)))


def detected(story):
    """(kind, op, first run, state) of each change. A step of the story is a run's results, or those and its info."""
    cases, runs = _runs(story)
    changes = [change for _, found in replay(runs, cases) for change in found]
    return [
        (
            change.kind,
            None if change.case is None else cases.keys[change.case][0],
            change.run,
            (change.outcome or change.excuse or "open") if change.worse else "improved",
        )
        for change in changes
    ]


def gated(*story):
    """The last run against the others."""
    cases, runs = _runs(story)
    known = [change for _, found in replay(runs[:-1], cases) for change in found]
    return judge(History(runs[:-1], runs[-1], cases), known)
