"""Replays real timing histories of unchanged code run by run, with slowdowns planted in them.

python -m benchmarks.bench_regressions [FOLDER] [--trials N] [--no-otava]

A history is a file with a line for each run: {"op/dtype/shape": [nanoseconds, …], …}.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import peers
from opboard.analysis.detection import replay
from opboard.analysis.gate import judge
from opboard.analysis.history import History, runs_of

SHARED = Path(__file__).parents[2] / "shared" / "timings"
OTAVA = "apache-otava==0.8.0"
INFO = {"backend": "eager", "hardware": "recorded", "revision": "r"}
WITHIN_RUNS, BLAME = 10, 2
PLANTED = 8


class Recorded:
    def __init__(self, path):
        self.name = path.stem
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        self.cases, self.runs = runs_of(*((str(at), INFO, map(_result, line.items())) for at, line in enumerate(lines)))

    def slowed(self, factor, starts):
        """The runs, with each case in `starts` slower from its run on."""
        first = np.array([starts.get(case, np.inf) for case in range(len(self.cases.keys))])
        return [_scaled(run, np.where(first[run.snapshot.ids] <= run.key, factor, 1)) for run in self.runs]

    def plan(self, rng, whole_operators):
        """Cases and the runs at which they slow down: single ones, or all of an operator's together."""
        groups = self.cases.ops if whole_operators else np.arange(len(self.cases.keys))
        starts = {}
        for group in rng.permutation(np.unique(groups)):
            if len(starts) < PLANTED:
                start = int(rng.integers(WITHIN_RUNS, len(self.runs) - WITHIN_RUNS + 1))
                starts |= dict.fromkeys(np.flatnonzero(groups == group).tolist(), start)
        return starts

    def alarms(self, runs):
        """(case, first slow run, the run that showed it) for each time regression."""
        return [(one.case, one.run, run.key) for run, found in replay(runs, self.cases) for one in found if one.worse]


def _result(item):
    op, dtype, case = item[0].split("/", 2)
    return {"op": op, "dtype": dtype, "case": case, "status": "pass", "times_ns": item[1]}


def _scaled(run, factors):
    return replace(run, snapshot=replace(run.snapshot, time_ns=(run.snapshot.time_ns * factors).astype(np.float32)))


def score(alarms, starts, cases):
    found = {
        case
        for case, first, seen in alarms
        if case in starts and abs(first - starts[case]) <= BLAME and starts[case] <= seen < starts[case] + WITHIN_RUNS
    }
    accused = {case for case, _, _ in alarms} - starts.keys() - {None}
    whole = sum(case is None for case, _, _ in alarms)
    return Counter(found=len(found), planted=len(starts), accused=len(accused), clean=cases - len(starts), whole=whole)


def show(label, total):
    found = f"{total['found']}/{total['planted']} ({total['found'] / total['planted']:.1%})" if total["planted"] else ""
    accused = f"{total['accused']}/{total['clean']} ({total['accused'] / total['clean']:.1%})"
    print(f"  {label:<34}{found:>20}{accused:>20}{total['whole']:>12}", flush=True)


def detection(histories, trials):
    print(f"  {'':<34}{'found':>20}{'clean accused':>20}{'whole run':>12}")
    show("nothing planted", sum((score(one.alarms(one.runs), {}, len(one.cases.keys)) for one in histories), Counter()))
    met = True
    for factor in (1.05, 1.1, 1.25, 2):
        parts = {}
        for history in histories:
            rng = np.random.default_rng(0)
            for trial in range(2 * trials if factor == 1.25 else trials):
                starts = history.plan(rng, whole_operators=trial % 2)
                scored = score(history.alarms(history.slowed(factor, starts)), starts, len(history.cases.keys))
                for part in ("all", ("single cases", "whole operators")[trial % 2], history.name):
                    parts[part] = parts.get(part, Counter()) + scored
        total = parts.pop("all")
        show(f"{factor - 1:.0%} slower", total)
        if factor == 1.25:
            for part in sorted(parts, key=lambda part: " " not in part):
                show(f"  {part}", parts[part])
            met = total["found"] >= 0.92 * total["planted"] and total["accused"] <= 0.02 * total["clean"]
            met &= not total["whole"]
    return met


def doubling(histories):
    exact = tried = 0
    for history in histories:
        for start in range(WITHIN_RUNS, len(history.runs) - WITHIN_RUNS + 1, 4):
            alarms = history.alarms(history.slowed(2, dict.fromkeys(range(len(history.cases.keys)), start)))
            tried += 1
            exact += len(alarms) == 1 and alarms[0][0] is None and abs(alarms[0][1] - start) <= BLAME
    print(f"\nA lasting doubling of every case gave exactly one regression, at the right run: {exact}/{tried}")
    return exact == tried


def gate(histories):
    print(f"\nThe gate, on one run{'unchanged, blocked':>34}{'25% caught':>14}{'50%':>8}{'100%':>8}")
    for label, most in (("with the runs before it", None), ("with the base alone", 1)):
        total, rng = Counter(), np.random.default_rng(0)
        for history in histories:
            for at in range(WITHIN_RUNS, len(history.runs)):
                earlier, head = history.runs[at - most if most else 0 : at], history.runs[at]
                total["runs"] += 1
                total["blocked"] += judge(History(earlier, head, history.cases))["verdict"] != "pass"
                case = rng.choice(head.snapshot.ids)
                for factor in (1.25, 1.5, 2):
                    slower = _scaled(head, np.where(head.snapshot.ids == case, factor, 1))
                    findings = judge(History(earlier, slower, history.cases))["findings"]
                    total[factor] += history.cases.keys[case] in [(f["op"], f["dtype"], f["case"]) for f in findings]
        caught = "".join(f"{total[factor] / total['runs']:>8.0%}" for factor in (1.25, 1.5, 2))
        print(f"  {label:<44}{total['blocked']:>4}/{total['runs']}{caught:>30}")


def beside_otava(histories):
    print(f"\nBeside {OTAVA}, on the same slowdowns of 25% and each run's fastest sample")
    try:
        python = peers.environment(OTAVA) / "python"
    except subprocess.CalledProcessError as error:
        print(f"  Otava could not be installed: {error.stderr.decode(errors='replace').strip()[-200:]}")
        return
    ours, theirs, rng = Counter(), Counter(), np.random.default_rng(1)
    for index, history in enumerate(histories):
        starts = history.plan(rng, whole_operators=index % 2)
        runs = history.slowed(1.25, starts)
        times = json.dumps(np.stack([run.snapshot.time_ns for run in runs], axis=1).tolist())
        script = Path(__file__).with_name("otava_replay.py")
        done = subprocess.run(
            [python, "-W", "ignore", script], input=times, stdout=subprocess.PIPE, text=True, check=True
        )
        theirs += score(json.loads(done.stdout), starts, len(history.cases.keys))
        ours += score(history.alarms(runs), starts, len(history.cases.keys))
    show("opboard", ours)
    show("Apache Otava", theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=SHARED)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--no-otava", action="store_true")
    arguments = parser.parse_args()
    histories = [Recorded(path) for path in sorted(arguments.folder.glob("*.jsonl"))]
    if not histories:
        print(f"No timing histories in {arguments.folder}, so regressions were not measured.")
        return
    print(f"Time regressions found within {WITHIN_RUNS} runs and blamed on the right run ±{BLAME}")
    met = detection(histories, arguments.trials) & doubling(histories)
    gate(histories)
    if not arguments.no_otava:
        beside_otava(histories)
    if not met:
        sys.exit("Missed: 92% found, at most 2% accused, no whole-run alarm, and exactly one for a doubling.")


if __name__ == "__main__":
    main()
