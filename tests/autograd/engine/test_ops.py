"""Every operation of the table against mpmath, and the rules at kinks and outside domains."""

import operator
import random
from itertools import combinations_with_replacement, product
from math import inf, isnan, nan

import mpmath as mp
import numpy as np
import pytest
from edges import FUNCTIONS, POINTS, TRUTHS, is_close, truth

from autograd import Value, clip, grad, hessian, maximum, minimum, value_and_grad
from autograd.engine import ops
from autograd.engine.functions import compute
from autograd.engine.graph import operands_of, slopes_of
from autograd.engine.value import apply

NAMES = list(ops.TABLE)
AWKWARD = [0.0, -0.0, 1.0, -1.0, 2.0, -2.5, 1e-320, 1e308, inf, -inf, nan]


def run(f, *xs):
    """f's value followed by its gradients, by backward."""
    leaves = [Value(x) for x in xs]
    y = f(*leaves)
    y.backward()
    return [y.data, *(x.grad for x in leaves)]


def same(got, want):
    return np.array_equal(got, want, equal_nan=True)


def test_the_references_cover_the_whole_table():
    assert set(FUNCTIONS) == set(TRUTHS) == set(POINTS) == set(ops.TABLE)
    assert all(POINTS.values())


@pytest.mark.parametrize("order", [0, 1, 2, 3])
@pytest.mark.parametrize("name", NAMES)
def test_derivatives_agree_with_mpmath_over_the_domain(name, order):
    rng, domain = random.Random(f"{name} {order}"), ops.TABLE[name].domain
    for indices in combinations_with_replacement(range(len(domain)), order):
        derivative = FUNCTIONS[name]
        for index in indices:
            derivative = grad(derivative, index)
        for _ in range(8):
            point = [rng.uniform(*extent) for extent in domain]
            with mp.workdps(40):
                want = float(mp.diff(TRUTHS[name], point, [indices.count(k) for k in range(len(point))]))
            assert derivative(*point) == pytest.approx(want, rel=1e-11, abs=1e-14), (indices, point)


@pytest.mark.parametrize("name", NAMES)
def test_hard_points_are_right_to_twelve_digits(name):
    for point in POINTS[name]:
        value, slopes = truth(name, point)
        got = run(FUNCTIONS[name], *point)
        assert all(is_close(*pair) for pair in zip(got, [value, *slopes], strict=True)), (point, got)
        assert is_close(FUNCTIONS[name](*point), value), point


@pytest.mark.parametrize("name", NAMES)
def test_the_gradient_as_a_graph_equals_backward_at_awkward_points(name):
    op = ops.TABLE[name]
    for point in product(AWKWARD if len(op.domain) < 3 else [-1.0, 0.0, inf, nan], repeat=len(op.domain)):
        value, *slopes = run(lambda *xs: compute(op, *xs), *point)
        for index, slope in enumerate(slopes):  # with the other operands as constants
            xs = [Value(x) if k == index else x for k, x in enumerate(point)]
            found = value_and_grad(lambda *xs: compute(op, *xs), index)(*xs)
            assert same([x.data for x in found], [value, slope]), (point, index)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("leaky_relu", "clip")])
def test_operators_and_methods_record_what_the_table_says(name):
    def summary(node):
        slopes = zip(operands_of(node), slopes_of(node), strict=True)
        return (
            node.op,
            repr(node.data),
            [(id(x), repr(s), type(s)) for x, s in slopes if type(x) is not float],
        )

    op = ops.TABLE[name]
    for point in product(AWKWARD, repeat=len(op.domain)):
        for xs in product(*((Value(x), x) for x in point)):
            if any(isinstance(x, Value) for x in xs):
                assert summary(FUNCTIONS[name](*xs)) == summary(apply(op, *xs)), xs


@pytest.mark.parametrize("name", NAMES)
def test_nan_passes_through_every_operation(name):
    for index in range(len(ops.TABLE[name].domain)):
        point = [Value(nan if k == index else -0.5) for k in range(len(ops.TABLE[name].domain))]
        assert isnan(FUNCTIONS[name](*point).data)


@pytest.mark.parametrize(
    ("f", "point", "want"),
    [
        (Value.relu, [0], [0, 0]),
        (abs, [0], [0, 0]),
        (Value.leaky_relu, [0], [0, 0.01]),
        (Value.leaky_relu, [-2, 0.25], [-0.5, 0.25, -2]),
        (maximum, [1, 1], [1, 0.5, 0.5]),
        (minimum, [1, 1], [1, 0.5, 0.5]),
        (lambda x: maximum(x, x), [3], [3, 1]),
        (clip, [-1, -1, 2], [-1, 1, 0, 0]),
        (clip, [2, -1, 2], [2, 1, 0, 0]),
        (lambda x: x.clip(high=1), [-1e300], [-1e300, 1]),
        (lambda x: x**0, [0], [1, 0]),
        (lambda x: x**0, [nan], [1, 0]),
        (Value.relu, [nan], [nan, nan]),
        (abs, [nan], [nan, nan]),
        (Value.leaky_relu, [nan], [nan, nan]),
        (lambda x: x.clip(0, 1), [nan], [nan, nan]),
        (lambda x: maximum(0, x), [nan], [nan, nan]),
        (lambda x: maximum(x, 0), [nan], [nan, nan]),
        (lambda x: minimum(0, x), [nan], [nan, nan]),
    ],
)
def test_kinks_have_the_stated_slopes(f, point, want):
    assert same(run(f, *point), want)


@pytest.mark.parametrize(
    ("f", "x", "want"),
    [
        (lambda x: x**0.5, -4, [nan, nan]),
        (lambda x: x**2, 1e200, [inf, 2e200]),
        (lambda x: x**3, -1e200, [-inf, inf]),
        (lambda x: 1 / x, 0, [inf, -inf]),
        (lambda x: x / 0, -1, [-inf, inf]),
        (Value.log, 0, [-inf, inf]),
        (Value.log, -1, [nan, nan]),
        (Value.log1p, -2, [nan, nan]),
        (Value.sqrt, -0.0, [0, inf]),
        (Value.sqrt, -1, [nan, nan]),
        (Value.asin, 2, [nan, nan]),
        (Value.exp, 1000, [inf, inf]),
        (Value.sin, inf, [nan, nan]),
        (Value.tanh, 800, [1, 0]),
        (Value.sigmoid, -800, [0, 0]),
        (Value.gelu, -inf, [0, 0]),
        (Value.silu, inf, [inf, 1]),
    ],
)
def test_arithmetic_is_ieee_and_never_raises(f, x, want):
    assert same(run(f, x), want)


@pytest.mark.parametrize(
    "flat", [Value.relu, lambda x: x.clip(0, 1), lambda x: maximum(x, 0), lambda x: minimum(-x, 0)]
)
def test_a_flat_side_stops_an_infinite_gradient_at_every_order(flat):
    def f(x):
        return flat(x).sqrt()

    assert run(f, -1) == [0, 0]
    assert (grad(grad(f))(-1), grad(grad(grad(f)))(-1)) == (0, 0)


def test_elsewhere_an_undefined_gradient_is_nan():
    assert same(run(lambda x: 0 * x.sqrt(), 0), [0, nan])
    assert same(run(lambda x: (x * x).sqrt(), 0), [0, nan])


def test_powers_differentiate_in_base_and_exponent():
    assert run(operator.pow, 3, 2) == pytest.approx([9, 6, 9.8875106])
    assert run(lambda x: 3**x, 2) == pytest.approx([9, 9.8875106])
    assert run(lambda x: x**2, -3) == [9, -6]
    assert run(lambda x: 0**x, 2) == [0, 0]


def test_a_polynomial_has_all_its_derivatives_at_zero():
    def f(x):
        return 4 * x**0 + 5 * x**1 + 6 * x**2

    assert (*run(f, 0), hessian(f)(0), grad(hessian(f))(0)) == (4, 5, 12, 0)


def test_division_is_not_multiplication_by_a_reciprocal():
    assert (Value(49) / 49).data == 1.0


def test_remainder_and_floor_division_follow_python():
    for a, b in product([7.5, -7.5, 1.0, 6.0], [2.0, -2.0, 0.1]):
        assert run(operator.mod, a, b) == [a % b, 1, -(a // b)]
        assert run(operator.floordiv, a, b) == [a // b, 0, 0]


def test_a_remainder_with_a_huge_quotient_has_a_second_derivative():
    assert hessian(operator.mod, 1)(6017570266130093.0, 1.567715413188239) == 0


def test_clip_refuses_crossed_bounds():
    with pytest.raises(ValueError, match="low <= high, got 2 and 1"):
        Value(0).clip(2, 1)
