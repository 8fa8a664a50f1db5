import json
from collections import Counter

import pytest

from opboard_worker.backends.registry import open_backend
from opboard_worker.cases import example
from opboard_worker.cases.catalogue import Catalogue
from opboard_worker.cases.definition import collecting
from opboard_worker.verdict.judge import judge
from tests.support.commands import opboard


def read(path):
    header, *results = map(json.loads, path.read_text().splitlines())
    return header["run"], results


def test_core_passes_on_eager_and_is_timed(tmp_path):
    done = opboard("run", "--backend", "eager:cpu", "--output", tmp_path / "core.jsonl")
    run, results = read(tmp_path / "core.jsonl")
    assert done.returncode == 0, done.stdout
    assert (run["suite"], run["planned"]) == ("core", len(results))
    assert len({(each["op"], each["dtype"], each["case"]) for each in results}) == len(results) > 250
    assert all(each["status"] == "pass" and min(each["times_ns"]) > 0 for each in results)
    by_op = Counter(each["op"] for each in results)
    assert (by_op["_to_copy"], by_op["python_op"], by_op["sym_size"], by_op["bucketize"]) == (181, 4, 15, 4)


def test_the_examples_second_version_really_loses_accuracy():
    def results(version):
        with collecting() as cases:
            example.define(version)
        return {case.key: judge(case, open_backend("eager:cpu")).result for case in cases}

    first, second, third = map(results, (1, 2, 3))
    assert {result["status"] for result in first.values()} == {"pass"}
    assert {key[:2] for key, result in second.items() if result["status"] != "pass"} == {("layer_norm", "float32")}
    drifted = {key[:2] for key in first if second[key]["max_abs_error"] > 2 * first[key]["max_abs_error"]}
    assert drifted == {("layer_norm", "float32"), ("rms_norm", "float32")}
    assert third == second


@pytest.fixture(scope="module")
def opinfo():
    return Catalogue(["opinfo"])


@pytest.mark.filterwarnings("ignore")
def test_opinfo_is_large_and_passes_but_for_known_faults(opinfo):
    keys = opinfo.keys({"dtype": ["float32"]})
    assert len({key.op for key in keys}) >= 550
    assert {"linalg.det", "special.ndtr", "conv2d", "unfold", "nn.functional.unfold"} <= {key.op for key in keys}
    assert sum(key.name.startswith("backward") for key in keys) > 5000
    engine = open_backend("eager:cpu")
    statuses = Counter(judge(opinfo[key], engine).result["status"] for key in keys[::20])
    assert statuses["pass"] >= 0.97 * statuses.total(), statuses


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("op", "dtype", "property"),
    [
        ("gelu", "float32", "value"),
        ("fmod", "float32", "special"),
        ("i0", "float64", "special"),
        ("floor_divide", "bfloat16", "value"),
        ("ldexp", "float32", "gradient"),
        ("cross_entropy", "float16", "special"),
    ],
)
def test_opinfo_finds_real_faults_with_no_inputs_given(opinfo, op, dtype, property):
    engine = open_backend("eager:cpu")
    results = [judge(opinfo[key], engine).result for key in opinfo.keys({"op": [op], "dtype": [dtype]})]
    assert property in {result["evidence"]["property"] for result in results if result["status"] == "fail"}


def test_opinfo_names_and_inputs_do_not_depend_on_what_else_runs(tmp_path):
    def digests(*options):
        opboard("run", "opinfo", "--no-timing", "--output", tmp_path / "out.jsonl", *options)
        results = read(tmp_path / "out.jsonl")[1]
        return {
            each["case"]: each.get("input_digest")
            for each in results
            if (each["op"], each["dtype"]) == ("linalg.cholesky", "float32")
        }

    alone = digests("--op", "linalg.cholesky", "--dtype", "fp32", "--jobs", "1")
    assert len(alone) > 10
    assert alone == digests("--op", "linalg.cholesky", "--op", "gather", "--dtype", "float32", "--dtype", "double")
