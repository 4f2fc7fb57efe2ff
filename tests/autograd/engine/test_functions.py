"""The operations as functions of numbers, Values and arrays."""

import math

import numpy as np
import pytest

from autograd import Value, atan2, clip, detach, exp, grad, log, maximum, relu, value_and_grad, where


def test_numbers_give_floats_and_arrays_of_floats():
    assert (type(exp(1)), exp(1), log(0), atan2(0, -1)) == (float, math.e, -math.inf, math.pi)
    result = relu([[-1, 2], [3, -4]])
    assert (result.dtype, result.tolist()) == (float, [[0, 2], [3, 0]])
    assert exp([]).shape == (0,)


def test_arguments_broadcast():
    x = Value(2)
    result = maximum([[x], [0]], [1, 2, 3])
    result.sum().backward()
    assert (result.tolist(), x.grad) == ([[2, 2, 3], [1, 2, 3]], 1.5)
    assert clip([-5, 5], [0, 1], None).tolist() == [0, 5]


def test_one_value_makes_the_whole_result_values():
    x = Value(1)
    np.exp(relu([x, 2.0])).sum().backward()
    assert x.grad == math.e


@pytest.mark.parametrize("thing", ["1", None, [1, "2"], 1j])
def test_what_is_no_number_is_refused(thing):
    with pytest.raises(TypeError, match="expected a real number"):
        exp(thing)


def test_detach_maps_over_arrays():
    assert grad(lambda v: (v * detach(v)).sum())(np.array([2.0, 3.0])).tolist() == [2, 3]


def test_the_side_that_where_leaves_contributes_nothing_at_any_order():
    def f(x):
        return where(x > 0, x.sqrt().exp(), x * x)

    assert (*value_and_grad(f)(-4), grad(grad(f))(-4), grad(grad(grad(f)))(-4)) == (16, -8, 2, 0)


def test_where_gives_a_value_even_when_it_picks_a_number():
    x = Value(-1)
    y = where((x > 0) & (x < 1), x, 7)
    y.backward()
    assert (y.data, x.grad) == (7, 0)


def test_where_maps_over_arrays():
    slopes = grad(lambda v: where(v > 0, log(v), 3 * v).sum())(np.array([2.0, -1.0]))
    assert slopes.tolist() == [0.5, 3]


@pytest.mark.parametrize(("condition", "advice"), [(-2, "~ turns"), (Value(1), "comparison"), (1.0, "x > 0")])
def test_where_takes_only_booleans(condition, advice):
    with pytest.raises(TypeError, match=advice):  # -2 is ~True, which newer Pythons warn of
        where(condition, 1, 2)
