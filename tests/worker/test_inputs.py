import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opboard.measures import FORMATS, distance, ulp
from opboard_worker.inputs.call import Call, widen
from opboard_worker.inputs.draws import draw
from opboard_worker.inputs.make import Make
from opboard_worker.inputs.profiles import ORDINARY, PROFILES, profiles_named
from tests.support.judging import defined, drawn

EVERY_PROFILE = st.sampled_from([ORDINARY, *PROFILES])


def test_inputs_depend_on_the_identity_alone():
    def first_input(**options):
        torch.manual_seed(np.random.randint(1000))
        inputs = lambda make: (make.tensor(9), make.integers(9, high=99), torch.randn(9))  # noqa: E731
        return torch.stack(draw(defined(torch.neg, "neg", inputs, **options)).call.args)

    assert torch.equal(first_input(), first_input())
    assert (first_input() != first_input(name="other")).any(1).all()


@given(
    EVERY_PROFILE,
    st.sampled_from([torch.float64, torch.float32, torch.float16, torch.bfloat16]),
    st.sampled_from([(0, 1), (-1, 1), (1e-3, None), (None, -2), (0.3, 0.4), (100, 1e4), (0, math.inf)]),
)
def test_bounds_hold_under_every_profile(profile, dtype, bounds):
    low, high = bounds
    values = Make(1, dtype, profile).tensor(7, 67, low=low, high=high).double()
    assert values.isfinite().all()
    assert low is None or values.min() >= low
    assert high is None or values.max() < high
    assert len(values.unique()) > 1


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("name", ["small", "wide", "offset_up", "offset_down", "extreme", "exp_range"])
def test_profiles_fit_the_dtype(dtype, name):
    values = Make(1, getattr(torch, dtype), *profiles_named([name])).tensor(999).double()
    assert values.isfinite().all()
    assert (values != 0).double().mean() > 0.9
    assert len(values.unique()) > 3


def test_special_values_meet_each_other_and_ordinary_ones():
    a, b = draw(defined(torch.add, "add", drawn((35, 67), (35, 67))), *profiles_named(["special"])).call.args
    kinds = [torch.isnan, torch.isposinf, torch.isneginf, lambda x: x == 0, lambda x: x.frac().abs() > 0]
    assert all((first(a) & second(b)).any() for first in kinds for second in kinds)


def test_given_inputs_are_drawn_once_and_used_as_given():
    given_input = torch.arange(12.0, dtype=torch.float64).reshape(3, 4).t()[1:].requires_grad_()
    case = defined(torch.neg, "neg", lambda make: given_input, "bfloat16")
    assert [draw(case, profile) for profile in PROFILES] == [None] * len(PROFILES)
    (copy,) = draw(case).call.copy().args
    assert (copy.dtype, copy.stride(), copy.storage_offset(), copy.requires_grad) == (torch.float64, (1, 4), 1, True)


def test_a_copy_shares_nothing_with_its_original_and_all_that_it_shared_with_itself():
    base = torch.zeros(6)
    whole, part, same = Call(print, (base, base[2:], base)).copy(widen).args
    part += 1
    assert (whole.tolist(), whole.dtype, same is whole) == ([0, 0, 1, 1, 1, 1], torch.float64, True)
    assert not base.any()


@pytest.mark.parametrize("name", [name for name in FORMATS if "float" in name and name != "float64"])
def test_formats_are_torchs(name):
    dtype = getattr(torch, name)
    bits = torch.arange(2 ** min(15, 8 * dtype.itemsize - 1)) * (1 if dtype.itemsize < 4 else 2**16)
    pairs = [(bits + step).to({1: torch.uint8, 2: torch.int16, 4: torch.int32}[dtype.itemsize]) for step in (0, 1)]
    values, following = (pair.view(dtype).double().numpy() for pair in pairs)
    finite = np.isfinite(following) & (following > values)
    assert (ulp(values[finite], FORMATS[name]) == following[finite] - values[finite]).all()
    assert (FORMATS[name].max, FORMATS[name].tiny) == (torch.finfo(dtype).max, torch.finfo(dtype).tiny)


def test_distance_is_infinite_where_only_one_side_is_special():
    actual = np.array([math.nan, math.inf, math.inf, math.nan, 1.0, 1.0])
    expected = np.array([math.nan, math.inf, -math.inf, 1.0, math.inf, 3.0])
    assert distance(actual, expected).tolist() == [0, 0, math.inf, math.inf, math.inf, 2]
