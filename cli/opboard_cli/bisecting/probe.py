"""Measuring a regression's case at the commit that is checked out. `git bisect run` starts this as a program."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opboard.errors import OpboardError
from opboard.gate_report import Kind
from opboard.results_file import RunHeader, read_results_file

_GOOD, _BAD, _SKIP, _ABORT = 0, 1, 125, 128  # as git reads them
_TIMINGS = 3  # processes, of which the fastest counts


class Untestable(OpboardError):
    """This commit says nothing about the regression."""


@dataclass(frozen=True)
class Probe:
    kind: Kind
    measure: str | None
    arguments: list[str]  # of `opboard run`
    folder: str
    build: str | None
    limit: float = 0.5  # a value above it is bad

    def value(self) -> float:
        """Higher is worse: an error, a time, or 1 for a case that is missing or does not pass."""
        if self.build and subprocess.run(self.build, shell=True, cwd=self.folder).returncode:
            raise Untestable("the build failed")
        results = self._run()
        if self.kind == "missing":
            return float(not results)
        if not results:
            raise Untestable("the case does not exist")
        if self.kind == "status":
            return float(results[0]["status"] != "pass")
        if self.kind == "time":
            return min(_time(results), *(_time(self._run()) for _ in range(_TIMINGS - 1)))
        error = results[0].get(self.measure)
        if error is None or results[0]["status"] not in ("pass", "fail"):
            raise Untestable(f"the case has no {self.measure}: its status is {results[0]['status']}")
        return float(error)

    def _run(self) -> list[Any]:
        # The user's settings must not post these runs, and Python must not take one commit's bytecode for another's.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OPBOARD_")}
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "results.jsonl")
            command = [sys.executable, "-m", "opboard_cli", "run", f"--output={output}", *self.arguments]
            done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, errors="replace")
            if done.returncode in (0, 1) and output.exists():
                return [item for item in read_results_file(output) if not isinstance(item, RunHeader)]
        if "opboard: no case in " in done.stderr:
            return []
        raise Untestable(done.stderr.strip().removeprefix("opboard: ") or f"the run ended with {done.returncode}")


def _time(results: list[Any]) -> float:
    times = [min(result["times_ns"]) for result in results if result["status"] == "pass" and result.get("times_ns")]
    if not any(times):
        raise Untestable("the case does not pass, so it has no time")
    return statistics.geometric_mean(filter(None, times))


def main() -> int:
    probe = Probe(**json.loads(Path(sys.argv[1]).read_text()))
    try:
        value = probe.value()
    except Untestable as reason:
        print(f"skipped: {reason}")
        return _SKIP
    except Exception as error:  # Python would exit 1, which git takes for a bad commit.
        print(f"opboard: {error}", file=sys.stderr)
        return _ABORT
    is_good = value <= probe.limit
    print(("good" if is_good else "bad") + (f": {probe.measure} {value:.4g}" if probe.measure else ""))
    return _GOOD if is_good else _BAD


if __name__ == "__main__":
    sys.exit(main())
