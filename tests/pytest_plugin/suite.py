"""A suite that knows nothing of opboard. The plugin's tests run it, and several of its tests fail on purpose."""

import unittest

import numpy as np
import pytest
import torch
from numpy import allclose
from torch.testing import assert_close
from torch.testing._internal.common_utils import TestCase


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("size", [3, 100_000])
def test_add(size, dtype):
    expected = torch.ones(size, dtype=torch.float64)
    actual = expected.to(dtype, copy=True)
    actual[-1] += torch.finfo(dtype).eps
    assert_close(actual, expected, check_dtype=False, rtol=0, atol=0.1)
    actual.resize_(2 * size)


class TestMul(TestCase):
    def test_nested(self):
        self.assertEqual(
            [torch.tensor(2.0), torch.tensor([1.5])], [torch.tensor(2.0), torch.tensor([1.0])], atol=1, rtol=0
        )


def test_allclose():
    assert allclose([1.0, 2.25], [1.0, 2.0], rtol=0, atol=0.5)
    assert not allclose(1, 100)


def test_masked():
    np.testing.assert_allclose(np.ma.array([1.125, 9.0], mask=[False, True]), 1.0, rtol=0.25)


def test_meta():
    assert_close(torch.ones(2, device="meta"), torch.ones(2, device="meta"))


def test_wrong():
    np.testing.assert_allclose(np.float32([1, 3]), np.float32([1, 2]), rtol=0.25)


def test_wrong_shape():
    np.testing.assert_allclose(np.zeros((2, 1)), np.ones(2))


@pytest.mark.xfail(reason="known")
def test_known():
    assert_close(1.0, 2.0)


@pytest.mark.skip(reason="no kernel")
def test_skipped():
    pass


@pytest.fixture
def leak():
    yield
    raise RuntimeError("leaked")


def test_teardown(leak):
    pass


class TestParts(unittest.TestCase):
    def test_one_fails(self):
        for value in (1.5, 1.0):
            with self.subTest(value=value):
                assert_close(value, 1.0)

    def test_all_skip(self):
        with self.subTest(part=1):
            self.skipTest("no device")
