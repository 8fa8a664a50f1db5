"""The verdict beside `torch.testing.assert_close`: on planted faults, on real ones, and over the `opinfo` suite.

Name parts to run only those: planted, reported, found, opinfo.
"""

import json
import logging
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import torch

from opboard_worker.backends.registry import open_backend
from opboard_worker.cases.catalogue import Catalogue
from opboard_worker.cases.definition import CaseKey
from opboard_worker.inputs.call import Call, widen
from opboard_worker.inputs.draws import draw
from opboard_worker.tensors import dtype_name, to_array
from opboard_worker.trees import leaves
from opboard_worker.verdict import operators
from opboard_worker.verdict.judge import judge
from opboard_worker.verdict.trace import Trace, tracing
from tests.support.commands import opboard
from tests.support.judging import defined, drawn, pair_verdict, report_verdict
from tests.worker.kernels import more_planted, planted, reported


def is_close(fn, call, truth=None):
    """As suites do it: one draw, the default tolerance, and the float64 result rounded to the output's dtype."""
    try:
        actual = leaves(fn(*call.copy().args))
        wide = call.copy(widen)
        expected = leaves(torch.as_tensor(truth(*map(to_array, wide.args))) if truth else wide.fn(*wide.args))
        for ours, theirs in zip(actual, expected, strict=True):
            rounded = theirs.to(ours.dtype) if isinstance(theirs, torch.Tensor) else theirs
            torch.testing.assert_close(ours, rounded, equal_nan=True)
    except Exception:
        return False
    return True


def row(what, total, ours, theirs):
    print(f"{what:58} opboard {ours:>6}   assert_close {theirs:>6}   of {total}", flush=True)


def score_planted():
    for title, pairs in (("planted", planted.PAIRS), ("further planted", more_planted.PAIRS)):
        for kind, wanted in (("faulty", "fail"), ("sound", "pass")):
            ours = sum(pair_verdict(pair, getattr(pair, kind))["status"] == wanted for pair in pairs)
            theirs = sum(is_close(getattr(pair, kind), ordinary_call(pair)) == (kind == "sound") for pair in pairs)
            row(f"{title}: {kind} kernels that {wanted}", len(pairs), ours, theirs)


def ordinary_call(pair):
    return draw(defined(pair.reference, pair.op, drawn(*pair.shapes), pair.dtype)).call


def compiled_if_needed(fn, engine):
    torch._dynamo.reset()
    return torch.compile(fn) if engine == "inductor" else fn


def score_reported():
    for sound, title in ((False, "reported faults that are caught"), (True, "controls that pass")):
        reports = [report for report in reported.REPORTS if report.sound == sound]
        ours = sum(report_verdict(report)["status"] in (["pass"] if sound else ["fail", "error"]) for report in reports)
        theirs = sum(
            is_close(compiled_if_needed(each.fn, each.engine), Call(each.fn, each.inputs()), each.truth) == sound
            for each in reports
        )
        row(f"{title}, on their own inputs", len(reports), ours, theirs)


def involves_one_operator(report):
    trace = Trace()
    arguments = report.inputs()
    with tracing(trace, watch_extensions=False):
        report.fn(*arguments)
    return trace.names == {operators.short_name(report.op)}


def score_found():
    """Found: a case of its operator and dtype fails in its way. For a compiler's fault, not just as on eager."""
    catalogue, eager = Catalogue(["opinfo"]), open_backend("eager:cpu")
    reports = [report for report in reported.REPORTS if not report.sound and involves_one_operator(report)]
    ours = theirs = 0
    for report in reports:
        engine = open_backend(f"{report.engine}:cpu")
        keys = catalogue.keys({"op": [report.op], "dtype": [dtype_name(report.inputs()[0].dtype)]})
        keys = [key for key in keys if key.name.startswith("backward") == (report.kind == "gradient")]
        keys.sort(key=lambda key: "35x" not in key.name)

        def shows_it(key, report=report, engine=engine):
            result = judge(catalogue[key], engine).result
            kind = "crash" if result["status"] == "error" else result.get("evidence", {}).get("property")
            if kind != report.kind or report.engine == "eager":
                return kind == report.kind
            return judge(catalogue[key], eager).result.get("evidence") != result.get("evidence", True)

        def is_far(key, report=report):
            case = catalogue[key]
            is_opinfos_own = case.profiles is not None and not case.gradients_only
            return is_opinfos_own and not is_close(compiled_if_needed(case.fn, report.engine), draw(case).call)

        found = next(filter(shows_it, keys), None)
        print(f"    {report.name:32} {found or 'not found'}", flush=True)
        ours += found is not None
        theirs += any(map(is_far, keys))
    row("faults in one operator that opinfo finds, given no inputs", len(reports), ours, theirs)


def score_opinfo():
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "opinfo.jsonl")
        opboard("run", "opinfo", "--dtype=float32", "--dtype=bfloat16", "--no-timing", "--output", output, timeout=3600)
        results = [json.loads(line) for line in output.read_text().splitlines()[1:]]
    counts = Counter(result["status"] for result in results)
    print(f"opinfo on eager:cpu, float32 and bfloat16: {len({result['op'] for result in results})} operators")
    print(f"    {dict(counts)}")
    print(f"    not passing: {1 - counts['pass'] / counts.total():.2%}; skipped: {counts['skip'] / counts.total():.2%}")
    catalogue = Catalogue(["opinfo"])
    forward = [each for each in results if each["status"] != "skip" and not each["case"].startswith("backward")]
    cases = (catalogue[CaseKey(each["op"], each["dtype"], each["case"])] for each in forward)
    theirs = sum(not is_close(case.fn, draw(case).call) for case in cases)
    row("forward cases that are flagged", len(forward), sum(each["status"] != "pass" for each in forward), theirs)


PARTS = {"planted": score_planted, "reported": score_reported, "found": score_found, "opinfo": score_opinfo}

if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
