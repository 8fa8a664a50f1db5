import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opboard.analysis.causes import commits_link, shared
from opboard.analysis.columns import Columns
from opboard.analysis.detection import replay
from opboard.analysis.history import runs_of
from opboard.analysis.snapshot import Snapshot
from opboard.models import STATUSES
from tests.analysis.made import INFO, detected, suite, timed
from tests.support.servers import result

pytestmark = pytest.mark.filterwarnings("error")


def errors(*values, **fields):
    return [suite(exp={"max_abs_error": value, **fields}) for value in values]


@pytest.mark.parametrize("status", STATUSES[1:])
def test_anything_that_stops_passing_regresses_even_on_new_inputs(status):
    broken = suite(sum={"status": status, "input_digest": "b"})
    assert detected([suite(), broken, broken]) == [("status", "sum", 1, "open")]


def test_a_flaky_case_that_fails_for_good_becomes_a_regression():
    flips = [suite(sum={"status": status}) for status in ("pass", "fail", "pass", "fail")]
    assert detected(flips)[-1] == ("status", "sum", 3, "flaky")
    assert detected(flips + flips[-1:] * 18)[-1] == ("status", "sum", 3, "open")


def test_a_case_that_comes_back_failing_is_not_simply_fixed():
    story = [suite(), *[suite(cat=None, mm={"times_ns": None})] * 45, suite(cat={"status": "fail"})]
    assert detected(story) == [("missing", "cat", 1, "fixed"), ("status", "cat", 46, "open")]


def test_many_partial_runs_hide_nothing_from_the_next_whole_one():
    partial = ([result("sum")], {"selection": {"op": ["su*"]}})
    found = detected([suite(), *[partial] * 50, suite(cat=None, exp={"status": "error"})])
    assert found == [("status", "exp", 51, "open"), ("missing", "cat", 51, "open")]


@pytest.mark.parametrize(("name", "state"), [("opinfo", "removed"), ("core", "open")])
def test_only_torchs_own_samples_go_with_torch(name, state):
    old, new = ({"suite": name, "environment": {"torch": torch}} for torch in ("2.12", "2.13"))
    assert detected([(suite(), old), (suite(cat=None), new)]) == [("missing", "cat", 1, state)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((1e-7, 2e-7, 2e-7, 2e-7), [(1, "open")]),
        ((1e-30, 1e-29), [(1, "open")]),
        ((0, 1e-300), [(1, "open")]),
        ((1.0, float("inf")), [(1, "open")]),
        ((0, 0, 0), []),
        ((1, 1.9, 1.9, 1), []),
        ((1, 1, 1, 1.4, 1.9, 2.6), [(5, "open")]),
        ((1, 10, 10, 100), [(1, "open"), (3, "open")]),
        ((1, 10, 1.1), [(1, "fixed"), (2, "improved")]),
        ((10, 10, 10, 1, 10), [(3, "improved"), (4, "open")]),
        ((1, 1.6, 0.9, 1.7, 1.1, 1.5, 0.8, 1.9, 2.3), []),
        ((1, 1.6, 0.9, 1.7, 1.1, 1.5, 0.8, 10), [(7, "open")]),
    ],
)
def test_accuracy_is_judged_by_ratio(values, expected):
    assert [change[2:] for change in detected(errors(*values))] == expected


@pytest.mark.parametrize("measure", ["budget_used", "max_ulp_error", "max_rel_error"])
def test_any_one_measure_serves(measure):
    assert detected([[result(**{measure: value})] for value in (0.01, 0.1)]) == [("accuracy", "add", 1, "open")]


def test_new_inputs_start_a_new_baseline():
    heavier = suite(exp={"max_abs_error": 1e-3, "times_ns": [9000], "input_digest": "b"})
    assert detected([suite()] * 10 + [heavier] * 10) == []
    assert detected([*errors(1e-13, 1e-9), heavier]) == [("accuracy", "exp", 1, "superseded")]
    slower = suite(exp={"max_abs_error": 1e-3, "times_ns": [18000], "input_digest": "b"})
    assert detected([suite()] * 30 + [heavier] * 5 + [slower] * 5) == [("time", "exp", 35, "open")]


@pytest.mark.parametrize("cases", [1, 2, 3, 5, 40])
@pytest.mark.parametrize("before", [3, 8, 45])
@pytest.mark.parametrize("factor", [1.25, 3])
def test_a_step_without_noise_is_found_once_and_fixed_once(cases, before, factor):
    usual, slow = timed([1] * cases), timed([factor] + [1] * (cases - 1))
    assert detected([usual] * before + [slow] * 12) == [("time", "op0", before, "open")]
    found = detected([usual] * before + [slow] * 6 + [usual] * 8)
    assert found == [("time", "op0", before, "fixed"), ("time", "op0", before + 6, "improved")]


def noisy(seed, factors, noise=0.02):
    """`factors` has a row for each run."""
    return [timed(row) for row in factors * np.random.default_rng(seed).lognormal(0, noise, factors.shape)]


@pytest.mark.parametrize("seed", range(3))
def test_a_drifting_machine_and_spikes_accuse_no_case(seed):
    factors = np.ones((70, 30))
    factors[20:45] *= np.linspace(1, 1.35, 30).clip(max=1.3) ** (seed % 2) * 1.3 ** (1 - seed % 2)
    factors[50:53, 3] *= 3
    factors[::4, 4] *= 1.5
    assert [change for change in detected(noisy(seed, factors)) if change[3] != "improved"] == []
    factors[32:, 7] *= 1.25
    assert [change for change in detected(noisy(seed, factors)) if change[3] == "open"] == [("time", "op7", 32, "open")]


def test_a_partial_speedup_does_not_close_a_slowdown():
    story = [timed([factor, 1, 1, 1]) for factor in [1] * 8 + [3] * 8 + [2] * 8]
    assert detected(story) == [("time", "op0", 8, "open"), ("time", "op0", 16, "improved")]
    assert detected(story + [timed([1] * 4)] * 8)[0] == ("time", "op0", 8, "fixed")


def test_the_whole_run_is_one_regression_but_most_of_it_is_many():
    factors = np.ones((60, 20))
    factors[15:30] *= 2
    assert detected(noisy(0, factors)) == [("time", None, 15, "fixed"), ("time", None, 30, "improved")]
    factors = np.ones((30, 20))
    factors[15:, :12] *= 2
    assert sorted(detected(noisy(0, factors))) == sorted(("time", f"op{op}", 15, "open") for op in range(12))


def test_untimed_runs_in_between_do_not_shorten_the_history():
    untimed = [[result(f"op{op}") for op in range(4)]] * 12
    story = [run for factor in [1] * 4 + [1.5] * 4 for run in (timed([factor, 1, 1, 1]), *untimed)]
    assert detected(story) == [("time", "op0", 52, "open")]


numbers = st.sampled_from([None, 0, 1e-300, 0.1, 0.5, float("inf"), float("nan")])
fields = st.fixed_dictionaries(
    {
        "status": st.sampled_from(["pass", "pass", "pass", "fail", "skip"]),
        "max_abs_error": numbers,
        "max_ulp_error": numbers,
        "times_ns": st.lists(st.sampled_from([0, 1, 1000, 3000, 1e18]), max_size=2),
        "input_digest": st.sampled_from([None, "a", "a", "b"]),
    }
)
any_run = st.dictionaries(st.sampled_from("abcd"), fields, min_size=1).map(
    lambda cases: [result(op, **values) for op, values in cases.items()]
)


@given(st.lists(any_run, min_size=1, max_size=14))
def test_open_statuses_are_just_the_cases_that_once_passed_and_now_do_not(story):
    last, passed = {}, set()
    for one in (one for run in story for one in run):
        last[one["op"]] = one["status"]
        passed |= {one["op"]} if one["status"] == "pass" else set()
    lasting = [(kind, op) for kind, op, _, state in detected(story) if state in ("open", "flaky")]
    assert sorted(op for kind, op in lasting if kind == "status") == sorted(op for op in passed if last[op] != "pass")
    assert sorted(op for kind, op in lasting if kind == "missing") == sorted({*last} - {one["op"] for one in story[-1]})


@given(any_run)
def test_a_snapshot_survives_storage(results):
    snapshot = Snapshot.of([70_000 - 3 * at for at in range(len(results))], Columns.of(results))
    np.testing.assert_equal(vars(Snapshot.from_bytes(snapshot.to_bytes())), vars(snapshot))


EVERYONE = [
    (op, dtype, case)
    for op in ("sum", "mean", "amax", "var", "add", "cat")
    for dtype in ("float32", "float16", "bfloat16")
    for case in ("rows", "transposed_rows")
]


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        (lambda op, dtype, case: op == "add", "every add case"),
        (lambda op, dtype, case: dtype == "float16", "every float16 case"),
        (
            lambda op, dtype, case: op in ("add", "cat") and dtype != "float32",
            "every bfloat16 and float16 add and cat case",
        ),
        (lambda op, dtype, case: op not in ("add", "cat") and dtype == "bfloat16", "every bfloat16 reduction"),
        (lambda op, dtype, case: case != "rows", 'every case named "*transposed*"'),
        (lambda op, dtype, case: op == "add" and case == "rows", "3 of 6 add cases"),
        (lambda *key: key == EVERYONE[0], "sum float32 rows"),
        (lambda *key: True, "every case"),
    ],
)
def test_what_cases_share(chosen, words):
    assert shared([key for key in EVERYONE if chosen(*key)], [key for key in EVERYONE if not chosen(*key)]) == words


def test_commit_links_are_web_addresses_or_nothing():
    assert (
        commits_link({"repository": "https://gitlab.com/a/b.git"}, "x", "y)")
        == "https://gitlab.com/a/b/-/compare/x...y%29"
    )
    for repository in ("javascript:alert(1)", "https://a.org/b) [c](d", 7, None):
        assert commits_link({"repository": repository}, "x", "y") is None


@pytest.mark.parametrize("seed", range(5))
def test_a_blurred_slowdown_stays_with_its_own_run_where_that_slowed_others(seed):
    rng = random.Random(seed)

    def factors(run):
        clear = [3 if run >= 10 else 1] * 2 + [3 if run >= 12 else 1] * 4
        blurred = [(1.15 if run >= 10 else 1) * rng.gauss(1, 0.03) for _ in range(6)]
        return [*clear, *blurred, *[1] * 20]

    cases, runs = runs_of(*((f"run{run}", INFO, timed(factors(run))) for run in range(24)))
    at_ten = [change for _, found in replay(runs, cases) for change in found if change.run == 10]
    assert len(at_ten) > 2
    assert {change.together for change in at_ten} == {None}
