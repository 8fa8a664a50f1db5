"""What `opboard gate` and `opboard run --gate` share: their options, and exiting by the verdict."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from opboard.errors import BadInput, OpboardError
from opboard_cli.options import option

if TYPE_CHECKING:
    from opboard.client import Client
    from opboard.gate_report import GateReport
    from opboard.models import Status

Sent = Mapping[str, "Counter[Status]"]  # by run id, the results that this side knows of

Base = Annotated[
    str | None,
    option("--base", "A run's id or a results file. Default: the main branch at the merge base.", metavar="RUN"),
]
Allow = Annotated[
    list[str] | None,
    option("--allow", "Let status, missing, accuracy or time findings through the gate.", metavar="KIND[:OP]"),
]
Markdown = Annotated[Path | None, option("--markdown", "Write the gate's summary here too.", metavar="FILE.md")]
Junit = Annotated[Path | None, option("--junit", "Write the gate's findings as JUnit XML.", metavar="FILE.xml")]

_ANALYSIS_S = 600
_CASE = itemgetter("op", "dtype", "case")


@dataclass
class Gate:
    server: str | None
    base: str | None
    allow: list[str] | None
    markdown: Path | None
    junit: Path | None
    wait: int = 0

    def __post_init__(self) -> None:
        from opboard.gate_report import parse_allowances

        self._allowances = parse_allowances(self.allow or ())
        self.base_file = Path(self.base) if self.base and is_file(self.base) else None
        if self.base and not self.base_file and not self.server:
            raise BadInput(f"--base {self.base} is not a results file; if it is a run's id, give --server URL")

    def output_for_run(self, output: Path | None) -> Path | None:
        """Where a run that is about to start must write its results, for the gate to find them."""
        import atexit
        import tempfile

        if not self.base_file:
            if not self.server:
                raise BadInput("--gate needs a base: give --server URL, or --base FILE.jsonl")
            return output
        if output and output.exists() and output.samefile(self.base_file):
            raise BadInput("--output would overwrite --base: give it another name")
        if output:
            return output
        folder = tempfile.TemporaryDirectory()
        atexit.register(folder.cleanup)
        return Path(folder.name, "results.jsonl")

    def exit_after_run(self, runs: Sent, output: Path | None) -> NoReturn:
        if self.base_file and output:
            self.exit_by_file(output)
        self.exit_by_ids(runs)

    def exit_by_file(self, path: Path) -> NoReturn:
        from opboard.analysis.offline import gate_files, read_runs

        if self.server and not self.base_file:
            last = {run.id: {_CASE(one): one["status"] for one in run.results} for run in read_runs(path)}
            self.exit_by_ids({id: Counter(statuses.values()) for id, statuses in last.items()})
        self._exit(gate_files(path, self.base_file))

    def exit_by_ids(self, runs: Sent) -> NoReturn:
        from opboard.client import Client

        with Client(self.server) as client:
            self._exit([self._ask(client, id, sent) for id, sent in runs.items()])

    def _ask(self, client: "Client", id: str, sent: "Counter[Status]") -> "GateReport":
        import time

        started, pause = time.monotonic(), 0.01
        while (state := client.run(id)["state"]) == "analysing" or (
            state == "open" and time.monotonic() < started + self.wait
        ):
            if time.monotonic() > started + self.wait + _ANALYSIS_S:
                raise OpboardError(f"run {id!r} is still being analysed: see the server's log")
            time.sleep(pause := min(1.5 * pause, 2))
        report = client.gate(id, self.base)
        if sent and report["verdict"] != "incomplete" and (problem := client.disagreement(id, sent)):
            report["verdict"], report["summary"] = "incomplete", f"{problem}: give a new --run-id"
        return report

    def _exit(self, reports: list["GateReport"]) -> NoReturn:
        from opboard import gate_formats
        from opboard.gate_report import allow

        for report in reports:
            allow(report, self._allowances)
        summary = gate_formats.markdown(reports)
        typer.echo(summary, nl=False)
        if self.markdown:
            _write(self.markdown, summary.encode())
        if self.junit:
            _write(self.junit, gate_formats.junit(reports))
        if any(report["verdict"] == "fail" for report in reports):
            raise typer.Exit(1)
        if undecided := [report for report in reports if report["verdict"] != "pass"]:
            raise OpboardError(f"the gate is incomplete: {undecided[0]['summary']}")
        raise typer.Exit(0)


def is_file(name: str) -> bool:
    """A name that looks like a results file's is taken for one, so that a missing file is called that."""
    return name.endswith(".jsonl") or "/" in name or Path(name).is_file()


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise OpboardError(f"cannot write {path}: {error.strerror}") from None
