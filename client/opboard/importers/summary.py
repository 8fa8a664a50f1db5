"""What an import or the pytest plugin tells the user."""

from collections.abc import Iterator
from statistics import median

from opboard.importers.staging import StagedRun
from opboard.models import STATUSES


def mapping(run: StagedRun) -> Iterator[str]:
    """A line for each test: where it goes, and what was read."""
    backend = run.header.info["backend"]
    for result in run.results():
        line = f"{backend}  {result['op']:<24} {result['dtype']:<10} {result['status']:<6} {result['case']}"
        if result.get("max_abs_error") is not None:
            line += f"  error {result['max_abs_error']}"
        if times := result.get("times_ns"):
            line += f"  {median(times):.6g} ns"
        yield line


def summary(run: StagedRun, pattern_option: str = "--pattern") -> Iterator[str]:
    header, total = run.header, run.counts.total()
    counts = ", ".join(f"{run.counts[status]:,} {status}" for status in STATUSES if run.counts[status])
    yield f"run {header.id} on {header.info['backend']}: {total:,} results" + (f" ({counts})" if counts else "")
    if run.without_op or run.without_dtype:
        yield (
            f"  {run.without_op:,} under op unknown and {run.without_dtype:,} under dtype unknown;"
            f" {pattern_option} can place them"
        )
    if run.repeats:
        yield f"  {run.repeats:,} with the name of another result, kept as NAME [repeat N]"
    if not header.is_complete_with(total):
        why = "it was never finished" if header.unfinished else f"it should have {header.expected:,} results"
        yield f"  the run stays open: {why}"
