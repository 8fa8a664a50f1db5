"""The entries of Google Benchmark and pytest-benchmark. Only these hold a kernel's time."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from opboard.errors import BadInput
from opboard.importers.outcomes import Outcome, Row, outcome, split_node_id
from opboard.models import MAX_SAMPLES

_NANOSECONDS = {"ns": 1.0, "us": 1e3, "ms": 1e6, "s": 1e9}
_OLD_AGGREGATE = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")  # before 1.5, only the name told


@dataclass(slots=True)
class _Repetitions:
    times: list[float] = field(default_factory=list)
    centres: dict[str, float] = field(default_factory=dict)
    problem: Outcome | None = None


def google_benchmarks(entries: Iterable[dict[str, Any]]) -> Iterator[Row]:
    """One row for all of a benchmark's repetitions and aggregates, which need not be adjacent."""
    benchmarks: dict[tuple[str, Any, Any], _Repetitions] = {}
    for entry in entries:
        name, aggregate = str(entry.get("run_name") or entry["name"]), entry.get("aggregate_name")
        if "run_type" not in entry and (old := _OLD_AGGREGATE.fullmatch(name)):
            name, aggregate = old.groups()
        if aggregate in ("BigO", "RMS"):
            continue
        # Two registrations may share a name.
        key = name, entry.get("family_index"), entry.get("per_family_instance_index")
        benchmark = benchmarks.setdefault(key, _Repetitions())
        if entry.get("error_occurred"):
            benchmark.problem = outcome("error", str(entry.get("error_message", "")))
        elif entry.get("skipped"):
            benchmark.problem = benchmark.problem or outcome("skip", str(entry.get("skip_message", "")))
        elif aggregate in (None, "median", "mean"):
            unit = entry.get("time_unit", "ns").strip().lower()
            if unit not in _NANOSECONDS:
                raise BadInput(f"{name}: the time_unit {unit!r} is none of {', '.join(_NANOSECONDS)}")
            time = _checked(name, entry["real_time"] * _NANOSECONDS[unit])
            if aggregate:
                benchmark.centres[aggregate] = time
            else:
                benchmark.times.append(time)
    for (name, _, _), benchmark in benchmarks.items():
        centre = [benchmark.centres[kind] for kind in ("median", "mean") if kind in benchmark.centres][:1]
        yield "", name, "", "", benchmark.problem or _timed(benchmark.times or centre)


def pytest_benchmark(entry: dict[str, Any]) -> Row:
    name, stats = str(entry["name"]), entry["stats"]
    seconds = stats.get("data")
    if not seconds or len(seconds) != stats.get("rounds") or not all(isinstance(s, int | float) for s in seconds):
        seconds = [stats["median"]]
    group, _ = split_node_id(str(entry.get("fullname") or name))
    # A parameter's id may be no more than `dtype0`, while its value says which dtype.
    values = ",".join(value for value in (entry.get("params") or {}).values() if isinstance(value, str))
    return group, name, "", values, _timed([_checked(name, each * 1e9) for each in seconds])


def _checked(name: str, nanoseconds: float) -> float:
    if not 0 <= nanoseconds <= 1e18:
        raise BadInput(f"{name}: {nanoseconds} ns is not a time")
    return nanoseconds


def _timed(times: list[float]) -> Outcome:
    if not times:
        return outcome("skip", "the report holds no time for it")
    if len(times) > MAX_SAMPLES:
        # Evenly spaced quantiles, odd in number, keep the fastest sample and the median.
        times, steps = sorted(times), MAX_SAMPLES - 2
        ranks = (divmod(step * (len(times) - 1), steps) for step in range(steps + 1))
        times = [times[low] + (rest and (times[low + 1] - times[low]) * rest / steps) for low, rest in ranks]
    return {"status": "pass", "times_ns": times}
