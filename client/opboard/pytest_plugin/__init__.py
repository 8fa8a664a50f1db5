"""`pytest --opboard`. pytest loads this in every run, so it only declares options until it is asked."""

from __future__ import annotations

import os

import pytest

OPTIONS = {
    "server": "the server's URL; its token comes from OPBOARD_TOKEN",
    "output": "write a results file",
    "backend": "default: one run for each device in the tests' names",
    "engine": "without a backend, runs are called ENGINE:DEVICE; default: imported",
    "suite": "default: pytest, and any filter that chose the tests",
    "shard": "I/N: this is one part of the run",
    "project": "default: the repository's name",
    "revision": "default: from git or the CI system",
    "branch": "default: from git or the CI system",
    "run-id": "default: a new UUID",
    "hardware": "the kind of machine; default on a CPU: its model",
    "committed-at": "ISO 8601; default: from git",
    "base-revision": "default: the merge base with the main branch",
    "variant": "report as BACKEND+NAME, a series of its own",
}
REPEATED_OPTIONS = {
    "env": "KEY=VALUE: record a fact about the environment",
    "pattern": "finds named groups in a test's name: op, dtype, device, backend, case",
}


def variable(option: str) -> str | None:
    return os.environ.get(f"OPBOARD_{option.replace('-', '_').upper()}") or None


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opboard", "reporting to opboard (--opboard-NAME defaults to $OPBOARD_NAME)")
    group.addoption("--opboard", action="store_true", help="report each test, and the errors that it measured")
    for name, text in OPTIONS.items():
        group.addoption(f"--opboard-{name}", default=variable(name), metavar="TEXT", help=text)
    for name, text in REPEATED_OPTIONS.items():
        group.addoption(f"--opboard-{name}", action="append", metavar="TEXT", help=text)


def pytest_configure(config: pytest.Config) -> None:
    if not config.getoption("opboard") or any(config.getoption(mode, False) for mode in ("collectonly", "setuponly")):
        return
    from opboard.pytest_plugin.recorder import Recorder

    collects = not hasattr(config, "workerinput")  # xdist's workers measure, and only its controller reports
    recorder = Recorder(collects)
    config.pluginmanager.register(recorder, "opboard-recorder")
    if collects:
        from opboard.pytest_plugin.collector import Collector

        config.pluginmanager.register(Collector(config, recorder), "opboard-collector")
