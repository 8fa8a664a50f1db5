"""Shows runs in a terminal while they happen."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from opboard.models import FAILURES, STATUSES, Result, Status
from opboard.results_file import RunHeader
from opboard.wording import counted, printable
from opboard_worker.execution.runs import Event


@dataclass
class Watched:
    header: RunHeader
    counts: Counter[Status] = field(default_factory=Counter)

    @property
    def failed(self) -> bool:
        return not FAILURES.isdisjoint(self.counts)

    def summary(self) -> str:
        counts = counted({status: self.counts[status] for status in STATUSES})
        return f"{self.header.info['backend']} on {self.header.info['hardware']}: {counts or 'no case in this shard'}"


def watch(events: Iterable[Event], show_failures: bool = True) -> list[Watched]:
    """A progress bar for each run, and each failure as it comes."""
    console = Console(soft_wrap=True, highlight=False)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    runs: dict[str, Watched] = {}
    bars = {}
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        for header, result in events:
            if result is None:
                runs[header.id] = Watched(header)
                bars[header.id] = progress.add_task(header.info["backend"], total=header.expected)
            else:
                runs[header.id].counts[result["status"]] += 1
                progress.advance(bars[header.id])
                if show_failures and result["status"] in FAILURES:
                    console.print(_failure(result, header.info["backend"]))
            if runs[header.id].counts.total() == header.expected:
                progress.remove_task(bars[header.id])
                console.print(Text(runs[header.id].summary(), style="bold"))
    return list(runs.values())


def _failure(result: Result, backend: str) -> Text:
    return Text.assemble(
        (result["status"].upper(), "bold red"),
        f" {result['op']} {result['dtype']} {result['case']} on {backend}\n    ",
        printable(result.get("message") or "").replace("\n", "\n    "),
    )
