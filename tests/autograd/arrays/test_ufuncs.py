"""Values inside NumPy."""

import math

import numpy as np
import pytest

import autograd
from autograd import Value, grad

POINT = np.array([0.3, 0.7, 0.2, 0.6])
UNARY = "exp expm1 log log1p sqrt sin cos tan arcsin arccos arctan sinh cosh tanh abs fabs negative square"
BINARY = "add subtract multiply divide power mod floor_divide arctan2 hypot maximum minimum"


def assert_agrees_with_numpy(f):
    """f has the same value on Values as on floats, and the gradient of central differences."""
    leaves = np.array([Value(x) for x in POINT])
    y = f(leaves)
    y.backward()
    assert y.data == pytest.approx(f(POINT), rel=1e-14)
    slopes = [(f(POINT + step) - f(POINT - step)) / 2e-6 for step in 1e-6 * np.eye(len(POINT))]
    assert [x.grad for x in leaves] == pytest.approx(slopes, rel=1e-7, abs=1e-8)


@pytest.mark.parametrize("name", UNARY.split())
def test_unary_ufuncs_take_a_value_and_an_array_of_them(name):
    assert_agrees_with_numpy(lambda v: getattr(np, name)(v[0]))
    assert_agrees_with_numpy(lambda v: getattr(np, name)(v).sum())


@pytest.mark.parametrize("name", BINARY.split())
def test_binary_ufuncs_take_values_arrays_and_numbers(name):
    ufunc = getattr(np, name)
    assert_agrees_with_numpy(lambda v: ufunc(v[0], v[1]) + ufunc(0.45, v[2]))
    assert_agrees_with_numpy(lambda v: (ufunc(v[:2], v[:1:-1] + 0.05) + ufunc(v[:2], 0.45)).sum())
    assert_agrees_with_numpy(lambda v: ufunc(np.array([0.4, 0.8]), v[0]).sum())
    assert_agrees_with_numpy(lambda v: ufunc(np.array([v[1], 0.8]), v[0]).sum())


@pytest.mark.parametrize(
    "f",
    [
        *(np.sum, np.prod, np.mean, np.var, np.std, np.max, np.median, np.linalg.norm),
        lambda v: v @ v,
        lambda v: (v.reshape(2, 2) @ v.reshape(2, 2) @ POINT[:2]).sum(),
        lambda v: np.cumsum(v) @ v.reshape(2, 2).var(axis=0).repeat(2),
        lambda v: np.polyval(v, v[0]),
    ],
)
def test_reductions_and_products_have_right_gradients(f):
    assert_agrees_with_numpy(f)
    assert_agrees_with_numpy(lambda v: f(np.array([v[0], 0.5, v[3], 0.1])))  # floats among Values


def test_a_value_times_an_array_is_an_array_of_values():
    for product in Value(2) * np.array([1.0, 2.0]), np.array([1.0, 2.0]) * Value(2):
        assert [(type(y), y.data) for y in product] == [(Value, 2), (Value, 4)]


def test_numpys_exp_refuses_a_float_among_values_and_ours_takes_it():
    with pytest.raises(TypeError, match="exp"):
        np.exp(np.array([Value(1), 2.0]))
    assert_agrees_with_numpy(lambda v: autograd.exp(np.array([v[0], 2.0])).sum())


def test_maximum_splits_a_tie():
    assert grad(lambda x: np.maximum(x, 0))(0.0) == 0.5
    assert grad(lambda v: np.maximum(v, 0).sum())(np.zeros(1)) == [0.5]


def test_comparisons_and_tests_give_booleans():
    assert (Value(2) > np.array([1, 3])).tolist() == [True, False]
    assert (np.float32(1) < Value(2), np.isnan(Value(math.nan)), np.isinf(Value(1))) == (True, True, False)
    assert (np.isfinite(Value(1)), np.isfinite(Value(math.nan))) == (True, False)


def test_only_an_array_of_objects_takes_a_value_in_place():
    floats, objects = np.ones(2), np.ones(2, dtype=object)
    objects *= Value(3)
    assert [y.data for y in objects] == [3, 3]
    with pytest.raises(TypeError, match="dtype=object"):
        floats *= Value(3)
