"""Programs that the random ones are unlikely to write give eager's answer."""

import math

import numpy as np
import pytest

from autograd import (
    TraceError,
    array,
    custom_op,
    grad,
    hessian,
    jacobian,
    jit,
    scan,
    sum_over,
    take,
    tanh,
    vmap,
    while_loop,
)
from autograd.engine.graph import number

W = np.random.default_rng(0).normal(size=(8, 8))
X = np.random.default_rng(1).normal(size=8)


def assert_as_eager(f, *arrays):
    want = np.vectorize(number, otypes=[float])(f(*map(array, arrays)))
    np.testing.assert_allclose(jit(f)(*arrays), want, rtol=1e-9, atol=1e-11)


def test_a_remainder_by_one_does_not_stand_for_its_neighbours():
    assert_as_eager(lambda x: x % np.arange(1.0, 9), 9 * X)


def test_a_product_is_returned_though_a_branch_also_reads_it():
    def f(x):
        y = W @ x
        return y if np.abs(y).sum() > 0 else -y

    assert_as_eager(f, X)


def test_a_jacobian_sees_the_whole_state_that_is_inverted():
    f = jacobian(lambda P: scan(lambda P, _: (np.linalg.inv(P), None), P, length=3)[0])
    assert_as_eager(f, W[:3, :3])


def test_a_jacobian_sees_the_whole_state_that_is_a_table():
    assert_as_eager(jacobian(lambda s: scan(lambda s, i: (s, take(s, i)), s, [3, 5])[1]), X)


def test_a_while_loop_round_linear_algebra_ends_on_a_tile_that_is_not_full():
    def root(b):
        def step(x):
            return x - np.linalg.solve(np.diag(2 * x), x * x - b)

        return while_loop(lambda x: ((x * x - b) ** 2).sum() > 1e-20, step, b)

    rows = W[:3, :2] ** 2 + 2
    np.testing.assert_allclose(vmap(root)(rows), np.sqrt(rows), rtol=1e-9)


def test_a_large_argument_can_be_the_next_state():
    big = np.arange(4096.0)
    f = jit(lambda b: scan(lambda s, _: (b, None), np.zeros(len(b)), length=2)[0])
    np.testing.assert_array_equal(f(big), big)


def test_a_comparison_does_not_hide_the_nan_of_a_gradient_that_is_not_live():
    slopes = grad(lambda t, i: take(np.sqrt(t), i))
    f = jit(lambda t, i: np.where(slopes(t, i) == 0, 1.0, 2.0))
    assert f(np.array([0.0, 1, 4]), 1.0).tolist() == [1, 2, 1]


@pytest.mark.parametrize(
    "outer",
    [sum_over, lambda inner, start: scan(lambda h, _: (h * inner(h[0]), None), start, length=2)[0].sum()],
)
def test_an_inner_loop_may_start_from_less_than_the_outer_one(outer):
    def f(x):
        return outer(lambda r: scan(lambda a, _: (tanh(a * x[0] + r), None), 0.5, length=3)[0], W @ x)

    assert_as_eager(grad(f), X)


NESTED = {
    "layers": lambda w: sum_over(lambda x: scan(lambda h, a: (tanh(a * h), None), x, w)[0], X),
    "sum in scan": lambda w: scan(lambda h, _: (sum_over(lambda a: tanh(a * h), w), None), 0.5, length=3)[0],
    "sum in sum": lambda w: sum_over(lambda x: sum_over(lambda a: tanh(a * x), w) ** 2, X),
    "sum in while": lambda w: while_loop(lambda h: h > 0.1, lambda h: sum_over(tanh, w * w * h) / 20, 1.0),
    "lookup": lambda w: sum_over(lambda x: scan(lambda h, i: (tanh(h * take(w, i)), None), x, [0, 2])[0], X),
    "seeds in sum": lambda w: sum_over(
        lambda t: (jacobian(lambda y: np.tanh(W @ y * t) * w)(w) ** 2).sum() ** 2, X[:2]
    ),
    "sum in seeds": lambda w: (
        hessian(lambda y: tanh(sum_over(lambda t: np.tanh(W @ np.sin(y) * t).sum(), X[:2])))(w) ** 2
    ).sum(),
}


@pytest.mark.parametrize("name", NESTED)
def test_a_gradient_reaches_an_inner_loops_rows_that_are_the_same_on_each_outer_turn(name):
    assert_as_eager(grad(NESTED[name]), X)


def test_a_derivative_at_a_constant_follows_a_large_argument():
    f = jit(lambda rows: grad(lambda p: sum_over(lambda r: p * p * r, rows))(1.0))
    assert [f(np.full(5000, k)) for k in (1.0, 2.0)] == [10_000, 20_000]


def test_a_derivative_at_a_constant_keeps_no_false_nan():
    slopes = grad(lambda t: take(np.sqrt(t), t[1]))
    assert jit(lambda x: x * slopes(np.array([0.0, 1, 4])))(2.0).tolist() == [0, 1, 0]


def test_a_branch_on_an_inner_loops_result_is_refused_by_scan_and_written_out_by_vmap():
    def row(x, r):
        return 2 * r if while_loop(lambda a: a < 5, lambda a: a * x, 1.0) > 0 else r

    assert_as_eager(lambda x: vmap(lambda r: row(x[0], r))(X), np.array([1.5]))
    with pytest.raises(TraceError, match="from turn to turn"):
        jit(lambda x: scan(lambda s, _: (row(x, s), None), x, length=2))(1.5)


def test_a_branch_on_the_derivative_of_an_operation_on_floats_stays_compiled():
    sine = custom_op(math.sin, math.cos)
    f = jit(lambda x: 2 * x if grad(sine)(x) > 0 else 3 * x)
    assert [f(0.5) for _ in range(10)] == [1.0] * 10  # ten eager runs would warn


@pytest.mark.parametrize("compiled", [jit, vmap])
def test_calls_that_keep_needing_eager_code_warn(compiled):
    f, p = compiled(grad(lambda p: take(np.log(p.ravel()), 2 * p.ravel()[1]))), np.array([[0, 0.5, 0.5]])
    with pytest.warns(RuntimeWarning, match="NaN or infinity"):
        assert [f(p).tolist() for _ in range(8)] == [[[0, 2, 0]]] * 8


def test_a_while_loop_ends_on_a_row_that_left_its_path_in_an_earlier_loop():
    def f(p):
        size = scan(lambda s, _: (s * p if p > 0 else -s * p, None), 1.0, length=1)[0]
        return while_loop(lambda x: x < 10, lambda x: 2 * x, size)

    assert vmap(f)(np.array([1.0, -3.0])).tolist() == [16, 12]


def test_an_error_in_a_custom_op_ends_a_while_loop():
    root = custom_op(math.sqrt, lambda x: 0.5 * x**-0.5)
    f = jit(lambda x: while_loop(lambda x: x != 1, root, x))
    assert f(2.0) == 1
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        f(-2.0)


@pytest.mark.parametrize("compiled", [jit, vmap])
def test_a_bad_index_in_one_loop_ends_a_later_while_loop(compiled):
    def f(index):
        size = sum_over(lambda shift: take([-1.0, 1.0, -1.0], index + shift), [0.0])
        return while_loop(lambda x: (x < 10) | (x != x), lambda x: 2 * x, size)

    f, as_argument = compiled(f), float if compiled is jit else np.atleast_1d
    assert f(as_argument(1.0)) == 16
    with pytest.raises(IndexError):
        f(as_argument(7.0))


def test_an_error_in_a_custom_op_is_raised_though_only_its_derivative_is_used():
    slope = jit(grad(custom_op(math.log, lambda x: 1 / x)))
    assert slope(2.0) == 0.5
    with pytest.raises(ValueError, match=r"domain|positive"):
        slope(-2.0)


def test_a_loop_runs_over_a_mask_for_each_row():
    X = np.arange(12.0).reshape(4, 3)

    def f(p):
        return sum_over(lambda x, mask: np.where(mask, p * x, 0).sum() + (p * mask).sum(), X, X % 2 == 0)

    assert jit(grad(f))(1.5) == grad(f)(1.5) == 30 + 6
