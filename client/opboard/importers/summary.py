"""What an import or the pytest plugin tells the user."""

from collections.abc import Iterator
from statistics import median

from opboard.importers.staging import StagedRun
from opboard.models import STATUSES
from opboard.wording import counted, duration


def mapping(run: StagedRun) -> Iterator[str]:
    """A line for each test: where it goes, and what was read."""
    backend = run.header.info["backend"]
    for result in run.results():
        line = f"{backend}  {result['op']:<24} {result['dtype']:<10} {result['status']:<6} {result['case']}"
        if result.get("max_abs_error") is not None:
            line += f"  error {result['max_abs_error']}"
        if times := result.get("times_ns"):
            line += f"  {duration(median(times))}"
        yield line


def summary(run: StagedRun, pattern_option: str = "--pattern") -> Iterator[str]:
    header, total = run.header, run.counts.total()
    counts = counted({status: run.counts[status] for status in STATUSES})
    yield f"run {header.id} on {header.info['backend']}: {counts or 'no results'}"
    if unplaced := counted({"under op unknown": run.without_op, "under dtype unknown": run.without_dtype}):
        yield f"  {unplaced}; {pattern_option} can place them"
    if run.repeats:
        yield f"  {run.repeats:,} with the name of another result, kept as NAME [repeat N]"
    if not header.is_complete_with(total):
        why = "it was never finished" if header.unfinished else f"it should have {header.expected:,} results"
        yield f"  the run stays open: {why}"
