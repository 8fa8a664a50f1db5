"""What `pytest --opboard` adds to a suite's time, and what the plugin costs when it is not asked.

python -m benchmarks.bench_pytest_plugin
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.stopwatch import run_once

TORCH = """
import pytest, torch
@pytest.mark.parametrize("seed", range({seeds}))
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("op", ["exp", "tanh", "sigmoid", "sin", "erf"])
def test_unary(op, dtype, seed):
    torch.manual_seed(seed)
    x = torch.randn({shape}).to(dtype)
    torch.testing.assert_close(getattr(x, op)(), getattr(x.double(), op)().to(dtype), rtol=0.1, atol=0.1)
"""
NUMPY = """
import numpy as np, pytest
@pytest.mark.parametrize("seed", range(1500))
@pytest.mark.parametrize("op", ["exp", "tanh"])
def test_unary(op, seed):
    x = np.random.default_rng(seed).normal(size=100).astype("float32")
    np.testing.assert_allclose(getattr(np, op)(x), getattr(np, op)(x.astype("float64")), rtol=1e-3)
"""
SUITES = {
    "torch, 1,500 tests of 4,096 elements": TORCH.format(seeds=100, shape="64, 64"),
    "torch, 150 tests of a million elements": TORCH.format(seeds=10, shape="1000, 1000"),
    "NumPy, 3,000 tests of 100 elements": NUMPY,
}
MODES = {
    "without the plugin": ["-p", "no:opboard"],
    "not asked": [],
    "--opboard": ["--opboard", "--opboard-output=results.jsonl"],
}
ROUNDS = 5


def cpu_seconds(folder, flags):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", *flags]
    env = {"OMP_NUM_THREADS": "1", "OPBOARD_SERVER": ""}
    return run_once(*command, cwd=folder, env=env).cpu


def main():
    for name, source in SUITES.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_suite.py").write_text(source)
            rounds = [[cpu_seconds(folder, flags) for flags in MODES.values()] for _ in range(ROUNDS)]
            assert "max_abs_error" in Path(folder, "results.jsonl").read_text()
        best = [min(times) for times in zip(*rounds, strict=True)]
        print(name)
        for mode, seconds in zip(MODES, best, strict=True):
            print(f"  {mode:20} {seconds:6.2f} s CPU  {seconds / best[0] - 1:+6.1%}")


if __name__ == "__main__":
    main()
