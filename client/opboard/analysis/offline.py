"""The gate on results files, with no server."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from opboard.analysis.detection import replay
from opboard.analysis.gate import incomplete, judge
from opboard.analysis.history import TIMED_RUNS, History, runs_of
from opboard.errors import BadInput
from opboard.gate_report import GateReport, add_messages
from opboard.models import Result, RunInfo
from opboard.results_file import RunHeader, read_results_file


@dataclass
class FileRun:
    """A run with all its shards that a file holds."""

    id: str
    info: RunInfo
    parts: list[tuple[RunHeader, list[Result]]] = field(default_factory=list)

    @property
    def results(self) -> list[Result]:
        return [result for _, results in self.parts for result in results]

    @property
    def lacks(self) -> str | None:
        """What keeps it from being finished."""
        done = {header.shard for header, results in self.parts if header.is_complete_with(len(results))}
        shards = self.info.get("shards") or 1
        if shards > 1 and len(done - {None}) < shards and None not in done:
            return f"has {len(done)} of its {shards} shards: join all their files with cat"
        return None if done else "was interrupted: run it again"

    @property
    def order(self) -> tuple[datetime, datetime]:
        started_at = self.info.get("started_at") or datetime.max.replace(tzinfo=UTC)
        return self.info.get("committed_at") or started_at, started_at

    def place(self, *fields: str) -> list[object]:
        return [self.info.get(name) for name in fields]


def read_runs(path: Path) -> list[FileRun]:
    found: dict[tuple[str, ...], FileRun] = {}
    for item in read_results_file(path):
        if isinstance(item, RunHeader):
            key = item.id, item.info["backend"], item.info["revision"]
            run = found.setdefault(key, FileRun(item.id, item.info))
            run.parts.append((item, []))
        else:
            run.parts[-1][1].append(item)
    if not found:
        raise BadInput(f"{path} holds no run")
    return list(found.values())


def gate_files(head_path: Path, base_path: Path | None) -> list[GateReport]:
    """Each run in one file against the other's last of its suite and backend. Earlier ones there are its history."""
    heads = read_runs(head_path)
    bases = sorted(read_runs(base_path), key=lambda run: run.order) if base_path else []
    reports = []
    for head in heads:
        alike = [run for run in bases if run.place("suite", "backend") == head.place("suite", "backend")]
        alike = [run for run in alike if run.place("hardware") == head.place("hardware")] or alike
        reports.append(_gate(head, bases if len(bases) == len(heads) == 1 else alike))
    if others := {run.info["backend"] for run in bases} - {run.info["backend"] for run in heads}:
        reports[-1]["notes"].append(f"Only the base has {', '.join(sorted(others))}.")
    return reports


def _gate(head: FileRun, bases: list[FileRun]) -> GateReport:
    if head.lacks:
        return incomplete(head.id, head.info, f"the run {head.lacks}")
    if not bases:
        how = "run the same suite and backend on the main branch with --output FILE.jsonl, and give that as --base"
        return incomplete(head.id, head.info, f"no base: {how}")
    base = bases[-1]
    if base.lacks:
        return incomplete(head.id, head.info, f"the base {base.lacks}")
    series = base.place("hardware", "branch")
    earlier = [run for run in bases[:-1] if run.place("hardware", "branch") == series and run.results and not run.lacks]
    cases, runs = runs_of(*((run.id, run.info, run.results) for run in (*earlier[-2 * TIMED_RUNS :], base, head)))
    known = [change for _, found in replay(runs[:-1], cases) for change in found] if earlier else []
    report = judge(History(runs[:-1], runs[-1], cases), known)
    by_key = {(result["op"], result["dtype"], result["case"]): result for result in reversed(head.results)}
    add_messages(report, lambda keys: [by_key[key] for key in keys])
    return report
