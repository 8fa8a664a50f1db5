"""A made-up project with something for every page to show."""

import random
from datetime import UTC, datetime, timedelta

from tests.support.servers import result

MARKUP = '<img src=x onerror="document.title=1"><b>&amp;</b></script>%{x}'
REPOSITORY = "https://git.example.org/kernels"
EVIDENCE = {
    "property": "value",
    "draw": "wide",
    "expected": 1.5,
    "actual": "nan",
    "allowed": 1e-7,
    "bad": 3,
    "of": 2145,
}
EVIDENCE["inputs"] = [{"shape": [33, 65], "dtype": "bfloat16"}]
COMMITS = 12


def results(backend, commit):
    """On inductor, softmax breaks in bfloat16 at commit 9, and exp loses accuracy at 10."""
    rng = random.Random(f"{backend} {commit}")
    for op in ("add", "conv1d", "conv2d", "exp", "softmax"):
        for dtype in ("float32", "bfloat16"):
            for case, size in (("small", 100), ("two rows", 10_000)):
                error = (
                    0.0 if op == "add" else 0.4 if (backend, op) == ("inductor:cpu", "exp") and commit >= 10 else 0.1
                )
                one = result(op, dtype, case, budget_used=error, max_ulp_error=5 * error, elements=size)
                one["times_ns"] = [size * (20 if backend == "eager:cpu" else 10) * rng.uniform(1, 1.02)]
                one |= {"input_digest": case, "output_digest": "same" if op == "add" else backend}
                if (backend, op, dtype, case) == ("inductor:cpu", "softmax", "bfloat16", "two rows") and commit >= 9:
                    one |= {
                        "status": "fail",
                        "budget_used": "inf",
                        "message": "3 elements are NaN",
                        "evidence": EVIDENCE,
                    }
                yield one
    yield result(MARKUP, MARKUP, MARKUP, "fail", message=MARKUP, budget_used=2, times_ns=[5], evidence={MARKUP: MARKUP})


def tell(board):
    """Report it, and return the runs' ids by backend and commit."""
    runs = {}
    for commit in range(1, COMMITS + 1):
        for backend in ("eager:cpu", "inductor:cpu"):
            runs[backend, commit] = board.run(
                results(backend, commit),
                commit=commit,
                backend=backend,
                suite="core",
                started_at=datetime.now(UTC) - timedelta(hours=COMMITS - commit),
                environment={"repository": REPOSITORY, "torch": "2.12" if commit < 9 else "2.13", MARKUP: MARKUP},
            )
    return runs
