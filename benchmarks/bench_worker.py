"""`opboard run` beside pytest with `assert_close`, each on two processes.

python -m benchmarks.bench_worker [inductor] [eager] [truth] [opinfo] [one] [reporting] [memory]
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.boards import each_board
from benchmarks.stopwatch import run_once
from tests.support.commands import OPBOARD

OPERATORS = """
import torch
import torch.nn.functional as F

UNARY = {
    "exp": torch.exp, "tanh": torch.tanh, "sigmoid": torch.sigmoid, "relu": torch.relu, "gelu": F.gelu,
    "silu": F.silu, "sin": torch.sin, "abs": torch.abs, "softmax": lambda x: x.softmax(-1),
    "sum": lambda x: x.sum(-1), "mean": lambda x: x.mean(0), "amax": lambda x: x.amax(-1),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:]), "flip": lambda x: x.flip(0),
}
BINARY = {
    "add": torch.add, "mul": torch.mul, "sub": torch.sub, "div": torch.div, "maximum": torch.maximum,
    "cat": lambda a, b: torch.cat([a, b], 1),
}
CALLS = [
    (op, fn, arity, shape, dtype)
    for arity, table in ((1, UNARY), (2, BINARY))
    for op, fn in table.items()
    for shape in SHAPES
    for dtype in (torch.float32, torch.bfloat16)
]
"""
CASES = """
from opboard_worker import case

for op, fn, arity, shape, dtype in CALLS:
    inputs = lambda make, shape=shape, arity=arity: [make.tensor(shape) for _ in range(arity)]
    case(op=op, name=str(shape), dtypes=[dtype], inputs=inputs, profiles=PROFILES)(fn)
"""
TESTS = """
import pytest

torch.set_num_threads(1)

@pytest.mark.parametrize("number", range(len(CALLS)))
def test_operator(number):
    op, fn, arity, shape, dtype = CALLS[number]
    inputs = [torch.randn(shape).to(dtype) for _ in range(arity)]
    if COMPILED:
        torch._dynamo.reset()
    actual = (torch.compile(lambda *xs: fn(*xs), dynamic=False) if COMPILED else fn)(*inputs)
    torch.testing.assert_close(actual.double(), fn(*(x.double() for x in inputs)), rtol=2e-2, atol=1e-1)
"""
# Counts what is judged, in a run of its own.
COUNT_DRAWS = """
from unittest import mock
from opboard_worker.backends.registry import open_backend
from opboard_worker.cases.catalogue import Catalogue
from opboard_worker.verdict.judge import judge
from opboard_worker.verdict.trial import Contestant

catalogue, engine = Catalogue(["cases.py"]), open_backend("eager:cpu")
with mock.patch.object(Contestant, "answer", autospec=True, side_effect=Contestant.answer) as answer:
    for key in catalogue.keys(None):
        judge(catalogue[key], engine)
print(answer.call_count)
"""
SMALL_SHAPES = [(33, 67), (16, 129), (7, 259), (64, 35)]
MANY_SHAPES = [(rows, columns) for rows in range(3, 13) for columns in range(17, 68, 10)]


def usage(command, folder, env=None):
    """With an empty cache of Inductor's. Failing cases count as done."""
    with tempfile.TemporaryDirectory() as cache:
        cold = {"TORCHINDUCTOR_CACHE_DIR": cache, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        return run_once(*command, env=cold | (env or {}), cwd=folder, statuses=(0, 1))


def shown(took):
    return f"{took[0]:.1f} s ({took[1]:.1f} s of CPU)"


def ratio(slow, fast, scale=1):
    return f"{scale * slow[0] / fast[0]:.1f}× by the clock, {scale * slow[1] / fast[1]:.1f}× in CPU time"


def opboard(folder, *arguments, timing=False, env=None):
    command = [OPBOARD, "run", "--jobs=2", "--output=out.jsonl", *([] if timing else ["--no-timing"])]
    took = usage([*command, *arguments], folder, env)
    lines = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    return took, Counter(line["status"] for line in lines if "run" not in line)


def write_cases(folder, shapes, profiles=None):
    (folder / "cases.py").write_text(f"SHAPES, PROFILES = {shapes}, {profiles}{OPERATORS}{CASES}")


def pytest(folder, shapes, compiled):
    (folder / "test_peer.py").write_text(f"SHAPES, COMPILED = {shapes}, {compiled}{OPERATORS}{TESTS}")
    return usage([sys.executable, "-m", "pytest", "-q", "-n2", "-p", "no:opboard", "test_peer.py"], folder)


def inductor(folder):
    peer = pytest(folder, SMALL_SHAPES, compiled=True)
    print(f"cold Inductor, 160 cases: pytest, one draw each, {shown(peer)}")
    for name, profiles in (("all profiles", None), ("one draw each", [])):
        write_cases(folder, SMALL_SHAPES, profiles)
        ours, counts = opboard(folder, "cases.py", "--backend=inductor:cpu")
        print(f"  opboard, {name}, {shown(ours)}: {ratio(peer, ours)}; {dict(counts)}")


def eager(folder):
    peer = pytest(folder, MANY_SHAPES, compiled=False)
    write_cases(folder, MANY_SHAPES)
    ours, counts = opboard(folder, "cases.py")
    draws = int(subprocess.check_output([sys.executable, "-c", COUNT_DRAWS], cwd=folder))
    print(f"eager: pytest, {counts.total()} tests, {shown(peer)}")
    print(f"  opboard, {draws} draws, {shown(ours)}: in draws a second, {ratio(peer, ours, draws / counts.total())}")


def truth(folder):
    backends = ["--backend=eager:cpu", "--backend=static-runtime:cpu"]
    selection = ["perf", "--dtype=float32", "--op=*linear", "--op=conv2d", "--op=*softmax", "--op=*norm"]
    apart = [sum(pair) for pair in zip(*(opboard(folder, *selection, one)[0] for one in backends), strict=True)]
    together, _ = opboard(folder, *selection, *backends)
    print(f"two backends on part of perf: apart {shown(apart)}, together {shown(together)}: {ratio(apart, together)}")


def opinfo(folder):
    took, counts = opboard(folder, "opinfo", "--dtype=float32")
    print(f"opinfo in float32 on eager:cpu: {counts.total()} cases in {shown(took)}")


def one(folder):
    floor = min(usage([sys.executable, "-c", "import torch"], folder) for _ in range(3))
    ours = min(opboard(folder, "--op=softmax", "--dtype=float32", timing=True)[0] for _ in range(3))
    print(f"one operator of core: {shown(ours)}; importing torch: {shown(floor)}")


def reporting(folder):
    write_cases(folder, MANY_SHAPES)
    untimed, counts = opboard(folder, "cases.py")
    print(f"{counts.total()} cases on eager:cpu to a file: {shown(untimed)}")
    print(f"  timed as well: {shown(opboard(folder, 'cases.py', timing=True)[0])}")
    for database, board in each_board():
        took, _ = opboard(folder, "cases.py", f"--server={board.url}", env=board.env | {"OPBOARD_SPOOL": str(folder)})
        print(f"  to a server on {database} as well: {shown(took)}")


def memory(folder):
    for backend, counts in (("eager:cpu", (50, 500)), ("inductor:cpu", (4, 160))):
        for count in counts:
            write_cases(folder, [(rows, 35) for rows in range(2, 2 + count)], profiles=[])
            took, cases = opboard(folder, "cases.py", f"--backend={backend}")
            print(f"{cases.total()} cases on {backend}: the largest process held {took.megabytes:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (inductor, eager, truth, opinfo, one, reporting, memory)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
