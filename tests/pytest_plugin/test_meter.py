import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opboard.measures import FORMATS, distance, largest_errors
from opboard.pytest_plugin.meter import Meter
from opboard.pytest_plugin.taps import Comparison


def measured(actual, expected, rtol=1e-3, atol=1e-5):
    meter = Meter()
    meter.add(Comparison(actual, expected, rtol, atol, True, None, (actual, expected)), "here")
    [reading] = meter.take()
    meter.settle()
    return reading["errors"]


@given(
    seed=st.integers(0, 99),
    size=st.sampled_from([1, 900, 5000, 70_000]),
    dtype=st.sampled_from(["float16", "float32", "float64"]),
    special=st.sampled_from([0.0, np.nan, np.inf]),
)
def test_the_shortcut_for_large_arrays_finds_the_largest_errors(seed, size, dtype, special):
    rng = np.random.default_rng(seed)
    expected = (rng.normal(size=size) * 10 ** rng.uniform(-3, 3, size)).astype(dtype)
    actual = (expected * (1 + rng.normal(size=size) * 4 * FORMATS[dtype].eps)).astype(dtype)
    actual[::97] = expected[::97] = special
    truth = expected.astype(np.float64)
    gap = distance(actual.astype(np.float64), truth)
    budget = np.nanmax(np.append(gap / (1e-5 + 1e-3 * np.abs(truth)), 0))
    slowly = {**largest_errors(gap, truth, FORMATS[dtype])._asdict(), "budget_used": budget}
    assert measured(actual, expected) == pytest.approx(slowly, rel=1e-5, abs=0)


@given(st.lists(st.lists(st.floats(width=32), min_size=2, max_size=6), min_size=1, max_size=8))
def test_tests_that_are_measured_together_keep_their_own_errors(tests):
    pairs = [(np.float32(values[1:]), np.float32(values[:-1])) for values in tests]
    meter, readings = Meter(), []
    for pair in pairs:
        meter.add(Comparison(*pair, 1e-3, 1e-5, True, None, pair), "here")
        readings += meter.take()
    meter.settle()
    for reading, pair in zip(readings, pairs, strict=True):
        actual, expected = (side.astype(np.float64) for side in pair)
        alone = largest_errors(distance(actual, expected), expected, FORMATS["float32"])._asdict()
        assert reading["errors"] == {**alone, "budget_used": measured(*pair)["budget_used"]}


def test_complex_unsigned_and_nan():
    assert measured(np.array([3 + 5j]), np.array([1j]))["max_abs_error"] == 5
    assert measured(np.uint8([1]), np.uint8([3]))["max_abs_error"] == 2
    assert set(measured(np.array([np.nan]), np.array([1.0])).values()) == {np.inf}


def test_an_array_changed_after_its_comparison_is_measured_as_it_was():
    meter, actual, expected = Meter(), np.ones(3), np.ones(3)
    meter.add(Comparison(actual, expected, 0, 1, True, None, (actual, expected)), "here")
    actual += 1
    meter.settle()
    assert meter.take()[0]["errors"]["max_abs_error"] == 0
