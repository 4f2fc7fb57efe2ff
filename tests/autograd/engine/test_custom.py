"""Operations that users define."""

import math
import pickle

import numpy as np
import pytest

from autograd import Value, cos, custom_op, grad, hessian

sine = custom_op(math.sin, math.cos)


def test_an_operation_takes_values_numbers_and_arrays():
    x = Value(1)
    y = sine(x)
    (2 * y).backward()
    assert (y.op, y.data, x.grad) == ("sin", math.sin(1), 2 * math.cos(1))
    assert (type(sine(1)), sine([0, 1]).tolist()) == (float, [0, math.sin(1)])
    assert pickle.loads(pickle.dumps(sine))(1) == math.sin(1)


@pytest.mark.parametrize("sequence", [tuple, list, np.array])
def test_each_argument_gets_its_own_partial(sequence):
    f = custom_op(lambda a, b: a * a * b, lambda a, b: sequence([2 * a * b, a * a]), name="f")
    assert (f(Value(1), 2).op, grad(f, (0, 1))(2, 5), grad(f, 1)(2, 5)) == ("f", (20, 4), 4)
    assert hessian(f, (0, 1))(2, 5) == ((10, 4), (4, 0))


def test_a_derivative_that_takes_values_gives_every_order():
    assert grad(grad(grad(custom_op(math.sin, cos))))(1.0) == -math.cos(1)


def test_a_derivative_that_takes_only_floats_gives_the_first_and_explains_the_second():
    assert grad(lambda w: grad(lambda x: w * sine(x))(1.0))(Value(2)).data == math.cos(1)
    with pytest.raises(TypeError, match="second derivative of sin"):
        hessian(sine)(1.0)


def test_a_derivative_that_changes_its_mind_is_an_error():
    def f(x):
        for k in 2, 3:
            x = custom_op(lambda x: k * x, lambda x: k)(x)  # noqa: B023 (the mistake under test)
        return x * x

    assert grad(f)(1.0) == 72
    with pytest.raises(RuntimeError, match="custom_op reads"):
        hessian(f)(1.0)


@pytest.mark.parametrize("partials", [1.0, (1, 2, 3), {0: 5, 1: 6}, {5, 6}])
def test_anything_but_a_partial_for_each_argument_is_refused(partials):
    with pytest.raises(ValueError, match="must return 2 partials"):
        custom_op(max, lambda a, b: partials)(Value(1), 2)


def test_both_parts_must_be_functions():
    with pytest.raises(TypeError, match="two functions"):
        custom_op(math.sin, 1.0)


def test_an_operation_is_a_method_on_value_and_a_function_on_any_other_class(monkeypatch):
    monkeypatch.setattr(Value, "cube", custom_op(lambda x: x**3, lambda x: 3 * x**2), raising=False)
    assert (Value(2).cube().data, grad(lambda x: x.cube())(2), Value.cube(2)) == (8, 12, 8)
    assert type("Model", (), {"activation": sine})().activation(1) == math.sin(1)
