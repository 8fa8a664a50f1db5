"""Runs cases through the real command."""

import json
import textwrap
from dataclasses import dataclass

from tests.support.commands import opboard

_PRELUDE = """
import ctypes, os, subprocess, sys, time
import torch
import torch.nn.functional as F
from opboard_worker import case

def one(make):
    return make.tensor(5, 19)
"""


@dataclass
class Ran:
    code: int
    stderr: str
    runs: dict  # by backend
    results: dict  # by backend, then by the case's name

    @property
    def only(self):
        (results,) = self.results.values()
        return results

    @property
    def statuses(self):
        return {name: result["status"] for name, result in self.only.items()}


def write_cases(folder, source):
    path = folder / "some_cases.py"
    path.write_text(_PRELUDE + textwrap.dedent(source))
    return path


def run_cases(folder, source, *options, env=None):
    output = folder / "results.jsonl"
    output.unlink(missing_ok=True)
    done = opboard("run", write_cases(folder, source), "--output", output, *options, env=env, cwd=folder, timeout=900)
    ran = Ran(done.returncode, done.stderr, {}, {})
    for line in map(json.loads, output.read_text().splitlines() if output.exists() else ()):
        if "run" in line:
            ran.runs[line["run"]["backend"]] = line["run"]
            results = ran.results[line["run"]["backend"]] = {}
        else:
            assert line["case"] not in results
            results[line["case"]] = line
    return ran
