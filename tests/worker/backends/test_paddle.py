"""Paddle's engines, in processes of their own: some of its faults take the process with them."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.commands import lacking, opboard
from tests.support.running import run_cases

GRAPHS = ["paddle-static:cpu", "paddle-to-static:cpu"]
ENGINES = ["paddle-dygraph:cpu", *GRAPHS]
CASES = """
def add(name, op, fn, inputs=one, **options):
    case(op=op, name=name, inputs=inputs, **{"profiles": ["transposed"], **options})(fn)

add("cat", "cat", lambda x: torch.cat([x, x], 1))
add("sum", "sum", lambda x: x.sum(-1))
add("matmul", "matmul", lambda x: x @ x.t())
add("weights", "linear", torch.nn.Linear(19, 3))
add("promotion", "add", lambda x, n: x + n, lambda make: (make.tensor(9), make.integers(9, high=9)))
add("wrong", "neg", lambda x: x * 3, reference=torch.neg)
add("gradient", "mul", lambda x: x * x, lambda make: make.tensor(9, requires_grad=True))
add("half", "softmax", lambda x: x.softmax(-1), dtypes=["float16"])
add("not_in_the_table", "special.ndtr", torch.special.ndtr)
add("in_place", "add_", lambda x: x.add_(1))
add("settled", "sym_size", lambda x: x.shape[0])
add("bucketize", "bucketize", torch.bucketize, lambda make: (make.tensor(9), torch.arange(3.0)), profiles=[])
add("last", "relu", torch.relu)
"""
EXPECTED = {
    **dict.fromkeys(("cat", "sum", "matmul", "weights", "promotion", "gradient", "bucketize", "last"), "pass"),
    **dict.fromkeys(("half", "not_in_the_table", "in_place"), "unsupported"),
    "wrong": "fail",
    "settled": "fallback",
}


@pytest.fixture(autouse=True, scope="module")
def paddle():
    if not find_spec("paddle"):
        lacking("Paddle")


def options_for(backends):
    return [*(f"--backend={backend}" for backend in backends), "--jobs=1", "--timeout=60"]


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    return run_cases(tmp_path_factory.mktemp("paddle"), CASES, *options_for(ENGINES))


@pytest.mark.parametrize("backend", ENGINES)
def test_torchs_cases_run_under_their_own_names(ran, backend):
    statuses = {name: result["status"] for name, result in ran.results[backend].items()}
    assert statuses == EXPECTED | ({"gradient": "unsupported"} if backend == "paddle-static:cpu" else {})
    assert ran.results[backend]["cat"]["times_ns"] and "cat" in ran.results[backend]["cat"]["message"]
    assert ran.runs[backend]["environment"]["paddle"]


def test_python_operators_go_through_register_op_and_show_its_hash_collision(tmp_path):
    opboard("run", "core", "--op", "python_op", *options_for(ENGINES), "--output", tmp_path / "out")
    results = [line for line in map(json.loads, (tmp_path / "out").read_text().splitlines()) if "run" not in line]
    assert [result["case"] for result in results if result["status"] != "pass"] == ["constants_of_equal_hash"] * 2
    assert len(results) == 12 and all("py_op." in result["message"] for result in results[4:6] + results[8:10])


def test_cinn_is_refused_where_it_would_compile_nothing_and_gets_no_credit_if_forced(tmp_path):
    refused = opboard("run", "--backend", "cinn:cpu")
    assert refused.returncode == 2 and "built with CINN" in refused.stderr
    forcing = "from opboard_worker.backends.paddle import to_static as t\nt.Cinn.__init__ = t.PaddleEngine.__init__"
    (tmp_path / "forcing.py").write_text(forcing)
    forced = run_cases(tmp_path, CASES, "--op=relu", "--import=forcing", *options_for(["cinn:cpu"])).only["last"]
    assert forced["status"] == "fallback" and "CINN generated no kernel" in forced["message"]


def test_paddle_lite_runs_in_its_own_interpreter_and_outlives_its_aborts(tmp_path):
    if not Path(sys.prefix, "paddle-lite/bin/python").exists():
        lacking("Python 3.10 with Paddle-Lite")
    ran = run_cases(tmp_path, CASES, *options_for(["paddle-lite:cpu"]))
    assert ran.statuses == EXPECTED | {"gradient": "unsupported", "bucketize": "unsupported"}
    assert "no Op found for searchsorted" in ran.only["bucketize"]["message"]
    assert ran.only["last"]["times_ns"] and ran.runs["paddle-lite:cpu"]["environment"]["paddle_lite"]


def test_the_table_agrees_with_torch_on_over_a_hundred_operators(tmp_path):
    """On one of OpInfo's samples each. Paddle is less accurate than torch in places, but a wrong entry is far off."""
    source = """
    from dataclasses import replace
    from opboard_worker.backends.paddle.table import TABLE
    from opboard_worker.cases import definition, opinfo

    for op, dtype, build in opinfo.groups():
        if dtype == "float32" and f"aten::{op.replace('.', '_')}" in TABLE:
            forward = [each for each in build() if not each.gradients_only]
            chosen = max(forward, key=lambda each: "[5x5" in each.key.name)
            key = chosen.key._replace(name=f"{op} {chosen.key.name}")
            if all(key != other.key for other in definition._collectors[-1]):
                definition._collectors[-1].append(replace(chosen, key=key, profiles=[]))
    """
    results = run_cases(tmp_path, source, "--no-timing", *options_for(ENGINES[:1])).only.values()
    far_off = [r for r in results if r["status"] == "fail" and not r.get("max_rel_error", 1) < 1e-2]
    assert far_off + [r for r in results if r["status"] in ("error", "crash", "timeout")] == []
    assert len({result["op"] for result in results if result["status"] == "pass"}) > 130
