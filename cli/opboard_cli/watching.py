"""Shows runs in a terminal while they happen."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from opboard.models import FAILURES, STATUSES, Result, Status
from opboard.results_file import RunHeader


@dataclass
class Watched:
    header: RunHeader
    counts: Counter[Status] = field(default_factory=Counter)

    @property
    def failed(self) -> bool:
        return not FAILURES.isdisjoint(self.counts)

    def summary(self) -> str:
        counts = ", ".join(f"{self.counts[status]} {status}" for status in STATUSES if self.counts[status])
        return f"{self.header.info['backend']} on {self.header.info['hardware']}: {counts or 'no case in this shard'}"


def watch(events: Iterable[RunHeader | Result], show_failures: bool = True) -> list[Watched]:
    """A progress bar for each run, and each failure as it comes."""
    console = Console(soft_wrap=True, highlight=False)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    runs: list[Watched] = []
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        for event in events:
            if isinstance(event, RunHeader):
                runs.append(Watched(event))
                bar = progress.add_task(event.info["backend"], total=event.expected)
            else:
                runs[-1].counts[event["status"]] += 1
                progress.advance(bar)
                if show_failures and event["status"] in FAILURES:
                    console.print(_failure(event, runs[-1].header.info["backend"]))
            if runs[-1].counts.total() == runs[-1].header.expected:
                progress.remove_task(bar)
                console.print(Text(runs[-1].summary(), style="bold"))
    return runs


def _failure(result: Result, backend: str) -> Text:
    # What a kernel printed must not drive the terminal.
    message = "".join(c if c.isprintable() or c == "\n" else " " for c in result.get("message") or "")
    return Text.assemble(
        (result["status"].upper(), "bold red"),
        f" {result['op']} {result['dtype']} {result['case']} on {backend}\n    ",
        message.replace("\n", "\n    "),
    )
