import io
import json
import random
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opboard.errors import BadInput
from opboard.importers import json_stream
from opboard.models import MAX_SAMPLES
from tests.support.reports import imported, saved

VALUES = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False) | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(st.lists(VALUES), st.integers(1, 20))
def test_the_stream_reads_the_same_wherever_its_chunks_end(values, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK", chunk)
        stream = json_stream.JsonStream(io.StringIO(json.dumps(values, indent=1)))
        assert [stream.value() for _ in stream.items()] == values
        stream.end()


def benchmarks(folder, *entries):
    return imported(saved(folder, json.dumps({"benchmarks": entries})))


def test_google_benchmark_repetitions_skips_and_errors(tmp_path):
    run = {"run_type": "iteration", "real_time": 2, "time_unit": "us"}
    results = benchmarks(
        tmp_path,
        {**run, "name": "interleaved"},
        {**run, "name": "skipped", "skipped": True, "skip_message": "no AVX"},
        {**run, "name": "interleaved", "real_time": 3, "time_unit": "s"},
        {**run, "name": "fails once"},
        {**run, "name": "fails once", "error_occurred": True, "error_message": "bad"},
        {"name": "old", "real_time": 5},
        {"name": "old_stddev", "real_time": 1},
    )
    assert [(each["case"], each["status"], each.get("times_ns")) for each in results] == [
        ("interleaved", "pass", [2e3, 3e9]),
        ("skipped", "skip", None),
        ("fails once", "error", None),
        ("old", "pass", [5]),
    ]


@pytest.mark.parametrize("rounds", [5000, 5001])
def test_thinned_samples_keep_their_fastest_and_median(rounds, tmp_path):
    rng = random.Random(rounds)
    data = [rng.random() for _ in range(rounds)]
    [result] = benchmarks(tmp_path, {"name": "t", "stats": {"data": data, "rounds": rounds, "median": median(data)}})
    assert len(result["times_ns"]) <= MAX_SAMPLES
    assert (min(result["times_ns"]), median(result["times_ns"])) == pytest.approx((min(data) * 1e9, median(data) * 1e9))


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"benchmarks": [{"name": "b", "real_time": 1, "time_unit": "ticks"}]}, "time_unit 'ticks'"),
        ({"benchmarks": [{"name": "b", "real_time": float("nan")}]}, "not a time"),
        ({"benchmarks": [{"name": "b"}]}, "lacks 'real_time'"),
        ({"benchmarks": [3]}, "not as google-benchmark writes it"),
        ({"testsuites": [{"name": "s", "testsuite": [{"name": "t", "line": 1}]}]}, "list of tests"),
        ({"name": "a package"}, "not a report"),
    ],
)
def test_refusals(document, cause, tmp_path):
    with pytest.raises(BadInput, match=cause):
        imported(saved(tmp_path, json.dumps(document)))
