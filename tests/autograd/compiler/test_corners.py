"""Programs that the random ones are unlikely to write give eager's answer."""

import numpy as np
import pytest

from autograd import array, grad, jacobian, jit, scan, sum_over, take, tanh, vmap, while_loop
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
