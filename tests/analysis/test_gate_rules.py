import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opboard.analysis.compare import compare
from opboard.analysis.history import runs_of
from opboard.models import FAILURES, STATUSES
from tests.analysis.made import INFO, gated, suite, timed
from tests.analysis.test_detection import any_run
from tests.support.servers import result

pytestmark = pytest.mark.filterwarnings("error")


def blocking(*story):
    report = gated(*story)
    assert report["verdict"] == ("fail" if report["findings"] else "pass")
    return [(finding["kind"], finding["op"]) for finding in report["findings"]]


@pytest.mark.parametrize("before", [*STATUSES, None])
def test_every_change_of_status(before):
    for after in (*STATUSES, None):
        base, head = (suite(sum=status and {"status": status}) for status in (before, after))
        worse = (before == "pass" and after != "pass") or (after in FAILURES and before not in FAILURES)
        expected = [("missing", "sum")] if before and not after else [("status", "sum")] if worse else []
        assert blocking(base, head) == expected, after


def test_flaky_cases_do_not_block_unless_they_vanish():
    flips = [suite(sum={"status": status}) for status in ("fail", "pass", "fail", "pass")]
    failing = suite(sum={"status": "fail"})
    assert [finding["why"] for finding in gated(*flips, failing)["excused"]] == ["flaky"]
    assert blocking(*flips, suite(sum=None)) == [("missing", "sum")]
    assert blocking(*flips[1:], failing) == [("status", "sum")]
    assert blocking(*flips, *[suite()] * 19, failing) == [("status", "sum")]


def test_a_selection_is_judged_on_its_part():
    base = [result(op, dtype) for op in ("sum", "sub", "exp") for dtype in ("float32", "float16")]
    chosen = {"selection": {"op": ["su*"], "dtype": ["float16"]}}
    assert blocking(base, ([base[1], base[3]], chosen)) == []
    assert blocking(base, ([base[1]], chosen)) == [("missing", "sub")]
    assert blocking(base, ([base[1], base[3]], chosen), base[:-1]) == [("missing", "exp")]


def test_a_case_that_the_base_had_dropped_is_new():
    failing = suite(cat={"status": "fail"})
    assert blocking(suite(), suite(cat=None), suite(cat=None)) == []
    assert blocking(failing, suite(cat=None), failing) == [("status", "cat")]


@pytest.mark.parametrize(
    "story",
    [
        (suite(), []),
        ([], suite()),
        (suite(), [result("other")]),
        (suite()[:2], (suite()[:2], {"planned": 6})),
        ([result(status="skip")], [result(status="skip")]),
    ],
)
def test_what_shows_nothing_never_passes(story):
    assert gated(*story)["verdict"] == "incomplete"


def test_accuracy_under_the_limit_blocks_unless_the_inputs_changed():
    assert blocking(suite(), suite(exp={"max_abs_error": 2e-13})) == [("accuracy", "exp")]
    assert blocking(suite(), suite(exp={"max_abs_error": 1.5e-13})) == []
    assert blocking(suite(), suite(exp={"max_abs_error": 1, "times_ns": [1e6], "input_digest": "b"})) == []
    assert blocking(suite(), suite(exp={"max_abs_error": float("nan")})) == [("accuracy", "exp")]
    worse = suite(exp={"max_abs_error": 1e-11})
    assert blocking(suite(), suite(), suite(), worse, worse) == []


@pytest.mark.parametrize("cases", [1, 2, 3, 30])
@pytest.mark.parametrize("history", [1, 3, 30])
def test_a_slowdown_blocks_with_any_history(cases, history):
    earlier = [timed([1] * cases)] * history
    assert blocking(*earlier, timed([1.3] + [1] * (cases - 1))) == [("time", "op0")]
    assert blocking(*earlier, timed([1.05] + [1] * (cases - 1))) == []
    assert blocking(*earlier, timed([2] * cases)) == [("time", None if cases > 1 else "op0")]


def test_each_series_is_held_to_its_own_noise():
    rng = np.random.default_rng(0)
    earlier = [timed(rng.lognormal(0, [0.01, 0.25, *[0.01] * 10])) for _ in range(25)]
    assert blocking(*earlier, timed([1.3, 1.4, *[1] * 10])) == [("time", "op0")]
    assert blocking(*earlier, timed([1, 4, *[1] * 10])) == [("time", "op1")]
    assert blocking(*earlier, timed([2] * 7 + [1] * 5))[0][1] is not None
    drifted = gated(*earlier, timed([1.3] * 12))
    assert (drifted["verdict"], len(drifted["notes"])) == ("pass", 1)


@pytest.mark.parametrize("since", [1, 2, 6])
def test_a_slowdown_that_the_base_has_is_not_this_runs(since):
    story = [timed([1] * 6)] * 20 + [timed([2] + [1] * 5)] * since
    assert blocking(*story, story[-1]) == []
    assert blocking(*story, timed([4] + [1] * 5)) == [("time", "op0")]


@pytest.mark.parametrize("since", [1, 2, 6])
def test_undoing_a_fresh_speedup_blocks_once_it_has_held(since):
    story = [timed([2] + [1] * 5)] * 20 + [timed([1] * 6)] * since
    assert blocking(*story, story[0]) == ([("time", "op0")] if since >= 4 else [])


@pytest.mark.parametrize("operators", [700, 1])
def test_fifty_thousand_cases_on_a_machine_that_slowed(operators):
    base = [result(f"op{at % operators}", case=str(at), times_ns=[1000]) for at in range(50_000)] + timed([1] * 2)[1:]
    head = [{**one, "times_ns": [1.3 * one["times_ns"][0]]} for one in base]
    assert blocking(base, head) == []
    assert blocking(base, [{**head[0], "times_ns": [2600]}, *head[1:]]) == [("time", "op0")]


def test_one_operator_alone_is_not_the_whole_run():
    base, head = ([result("mm", case=case, times_ns=[time]) for case in "abc"] for time in (1000, 2000))
    assert blocking(base, (head, {"selection": {"op": ["mm"]}})) == [("time", "mm")] * 3


@given(st.lists(any_run, min_size=1, max_size=9))
def test_a_run_like_its_base_has_no_finding(story):
    assert gated(*story, story[-1])["findings"] == []


def differences(base, head, **info):
    cases, runs = runs_of(("base", INFO, base), ("head", {**INFO, **info}, head))
    found = compare(*runs, cases)
    return found, [(one["kind"], one["op"], one["worse"]) for one in found.differences()]


def test_a_comparison_lists_real_differences_worst_first():
    base = suite(tanh={"status": "fail"})
    head = suite(sum={"status": "crash"}, exp={"max_abs_error": 0}, cat=None, mm={"times_ns": [4000]}, new={})
    found, listed = differences(base, head)
    assert listed == [
        ("status", "sum", True),
        ("missing", "cat", True),
        ("time", "mm", True),
        ("status", "tanh", False),
        ("status", "new", False),
        ("accuracy", "exp", False),
    ]
    assert (found.common, found.time_ratio) == (5, pytest.approx(4 ** (1 / 3), rel=1e-4))
    assert differences(timed([1, 1, 1]), timed([0.5, 1, 1.03]))[1] == [("time", "op0", False)]
    assert len(differences(timed([1] * 3), timed([1.45] * 3), backend="inductor:cpu")[1]) == 3


@pytest.mark.parametrize(
    ("before", "after", "is_worse"),
    [
        ("fail", "skip", True),
        ("crash", "unsupported", True),
        ("fail", "error", True),
        ("pass", "fallback", True),
        ("fallback", "skip", True),
        ("fail", "fallback", False),
        ("unsupported", "fallback", False),
        ("fallback", "pass", False),
    ],
)
def test_only_a_right_answer_is_a_change_for_the_better(before, after, is_worse):
    assert differences(suite(sum={"status": before}), suite(sum={"status": after}))[1] == [("status", "sum", is_worse)]


@given(any_run)
def test_a_run_does_not_differ_from_itself(results):
    assert differences(results, results)[1] == []
