"""In pytest's main process: gathers each test's outcome, and delivers the runs when the session ends."""

import os
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from opboard import provenance
from opboard.destination import Destination, parse_environment
from opboard.errors import OpboardError, Refused
from opboard.importers.job import Import, Settings, shard_of_run
from opboard.importers.naming import compile_pattern
from opboard.importers.outcomes import Report, Row, split_node_id
from opboard.importers.placing import Placer
from opboard.importers.repeats import fitted
from opboard.importers.summary import summary
from opboard.models import MAX_NAME
from opboard.pytest_plugin import OPTIONS, REPEATED_OPTIONS, variable
from opboard.pytest_plugin.progress import Progress
from opboard.pytest_plugin.recorder import Recorder
from opboard.pytest_plugin.tolerances import Tolerances

_BATCH = 128  # tests
_WHOLE = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Collector:
    def __init__(self, config: pytest.Config, recorder: Recorder) -> None:
        self._config = config
        self._recorder = recorder
        self._resources = ExitStack()
        try:
            self._destination, settings = _read_options(config)
            self._job = self._resources.enter_context(Import(self._destination, settings))
            self._job.check_options()
        except OpboardError as error:
            raise pytest.UsageError(f"opboard: {error}") from None
        self._report = Report(_suite(config), provenance.processor_model())
        self._running: defaultdict[str, Progress] = defaultdict(Progress)
        self._unstaged: list[tuple[str, Progress]] = []
        self._ended = 0
        self._tolerances = Tolerances()
        self._lines: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._running[report.nodeid].add(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        progress = self._running[report.nodeid]
        progress.add(report)
        if report.when not in ("setup", "call") and not progress.awaits_retry:
            self._ended += 1
            self._end(report.nodeid)

    def _end(self, node_id: str) -> None:
        self._unstaged.append((node_id, self._running.pop(node_id)))
        if len(self._unstaged) == _BATCH:
            self._stage()

    def _stage(self) -> None:
        self._recorder.settle()
        rows: list[Row] = []
        for node_id, progress in self._unstaged:
            outcome = progress.outcome()
            self._tolerances.add(progress.readings, passed=outcome["status"] == "pass")
            rows.append((*split_node_id(node_id), "", progress.parameters, outcome))
        self._unstaged.clear()
        self._job.add_rows(rows, self._report)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        unfinished = exitstatus not in _WHOLE or self._ended < session.testscollected
        try:
            for node_id in list(self._running):
                self._end(node_id)
            self._stage()
            self._job.settle(unfinished=unfinished)
            self._lines += [line for run in self._job.runs for line in summary(run, "--opboard-pattern")]
            self._deliver()
        except (OpboardError, OSError) as error:
            self._lines.append(f"not reported: {error}")
            if not self._config.pluginmanager.has_plugin("terminalreporter"):
                print(f"opboard: {self._lines[-1]}", file=sys.stderr)

    def _deliver(self) -> None:
        if not (self._destination.server or self._destination.output):
            self._lines.append("nothing was stored: give --opboard-server or --opboard-output")
            return
        try:
            self._job.deliver()
        except Refused as error:
            # Unlike a report, these results are in no file yet.
            kept = self._destination.output or Path(tempfile.mkdtemp(prefix="opboard-"), "results.jsonl")
            self._job.deliver(Destination(output=kept))
            raise OpboardError(f"{error}. To send the results later: opboard import {kept}") from None
        if self._destination.server:
            self._lines += self._job.disagreements()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("opboard")
        for line in (*self._tolerances.loose(show_all=self._config.option.verbose > 0), *self._lines):
            terminalreporter.write_line(line)

    def pytest_unconfigure(self) -> None:
        self._resources.close()


def _read_options(config: pytest.Config) -> tuple[Destination, Settings]:
    said = {name.replace("-", "_"): config.getoption(f"--opboard-{name}") for name in OPTIONS}
    env, patterns = (
        config.getoption(f"--opboard-{name}") or (variable(name) or "").split() for name in REPEATED_OPTIONS
    )
    backend, engine, suite, shard, output = map(said.pop, ("backend", "engine", "suite", "shard", "output"))
    placer = Placer(backend, engine or Placer.engine, [compile_pattern(each) for each in patterns])
    destination = Destination(
        output=config.invocation_params.dir / output if output else None,
        token=os.environ.get("OPBOARD_TOKEN", ""),
        environment=parse_environment(env),
        **said,
    )
    return destination, Settings(placer, suite, shard_of_run(shard, destination.run_id, backend))


def _suite(config: pytest.Config) -> str:
    """A filtered run is a suite of its own, or every test that it left out would count as missing."""
    words = ["pytest"]
    for flag, name in (("-k", "keyword"), ("-m", "markexpr")):
        words += [flag, value] if (value := config.getoption(name, None)) else []
    words += ["--lf"] if config.getoption("lf", False) else []
    words += [argument.partition("::")[2] for argument in config.args if "::" in argument]
    return fitted(" ".join(words), MAX_NAME)
