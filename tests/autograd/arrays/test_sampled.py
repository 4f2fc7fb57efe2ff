"""`sinc`, `i0`, `gradient`, `bincount` and `piecewise` do on Values what they do on floats."""

import mpmath as mp
import numpy as np
import pytest
from agreement import assert_compiles, assert_no_branch, assert_same_values

from autograd import TraceError, grad, gradcheck, jit, value_and_grad, vmap

X = np.array([[0.3, -1.2, 2.0, 0.9], [1.5, 0.7, -0.4, 0.1], [-0.6, 1.1, 0.5, -2.2]])
BINS = np.array([2, 0, 2, 5])
CALLS = {
    "sinc": np.sinc,
    "i0": lambda x: np.i0(5 * x) / 1000 + np.i0(x[0, 0]),
    "gradient": np.gradient,
    "gradient of two": lambda x: np.gradient(x[0, :2], 0.5),
    "gradient by a step": lambda x: np.gradient(x, x[0, 0], edge_order=2),
    "gradient by steps": lambda x: np.gradient(x, 2, [0, 1, 3, 7]),
    "gradient by places": lambda x: np.gradient(x, np.cumsum(x[0] ** 2), axis=-1, edge_order=2),
    "bincount": lambda x: np.bincount(BINS, x[0]),
    "bincount, longer": lambda x: np.bincount([1, 1, 0, 1], weights=x[1], minlength=4),
    "piecewise": lambda x: np.piecewise(x, [x < 0, x > 1], [np.sin, 3, np.sqrt]),
    "piecewise, overlapping": lambda x: np.piecewise(x, [x > 0, x > 1], [np.log, lambda v: v * x[0, 0]]),
    "piecewise, one": lambda x: np.piecewise(x[0], x[1] > 0, [lambda v, a, b: a * v**b, x[2, 0]], 2, b=3),
    "piecewise, scalar": lambda x: np.piecewise(x[0, 0], [x[0, 0] < 0, x[0, 0] >= 0], [np.exp, np.cos]),
    "piecewise, plain": lambda x: np.piecewise(x[0], [BINS > 1], [lambda v: v - v.mean()]),
}


def flat(name):
    return lambda x: np.ravel(CALLS[name](x))


@pytest.mark.parametrize("name", CALLS)
def test_values_are_numpys_and_derivatives_pass_gradcheck_without_a_branch(name):
    assert_same_values(CALLS[name], X)
    gradcheck(value_and_grad(lambda x: np.sin(flat(name)(x)).sum()), X)
    assert_no_branch(CALLS[name], X)


def test_the_gradients_compile_with_their_own():
    assert_compiles([grad(lambda x: sum(np.sin(flat(name)(x)).sum() for name in CALLS))], [X, X[::-1]])


@pytest.mark.parametrize("x", [0, 1e-9, 1e-3, 0.7, 0.71, 1])
def test_sinc_has_every_order_at_zero_and_near_it(x):
    f = np.sinc
    for order in range(1, 6):
        f = grad(f)
        with mp.workdps(50):
            want = float(mp.diff(mp.sincpi, mp.mpf(x), order))
        assert f(x) == pytest.approx(want, rel=1e-11, abs=1e-30)
        assert order != 2 or jit(f)(float(x)) == pytest.approx(want, rel=1e-11)


def test_i0_has_its_curvature_at_zero():
    assert grad(grad(np.i0))(0) == jit(grad(grad(np.i0)))(0.0) == 0.5


@pytest.mark.parametrize(
    "piece",
    [
        lambda v: v - v.mean(),
        np.cumsum,
        lambda v: v[::-1],
        lambda v: v / len(v),
        lambda v: np.arange(len(v)),
        lambda v: v * [1, 2, 3],
    ],
)
def test_a_piece_that_mixes_its_items_gets_only_its_own(piece):
    def f(x):
        return np.piecewise(x, [x > 0], [piece])

    assert jit(f)(X[0]) == pytest.approx(f(X[0]))
    with pytest.raises(TraceError, match="branches"):
        assert_no_branch(f, X[0])


def test_bins_may_be_an_argument_of_compiled_code():
    def f(weights, bins):
        return np.bincount(bins, weights, 6) ** 2 @ np.arange(6.0)

    rows = np.random.default_rng(0).integers(6, size=(50, 4))
    want = [grad(f)(X[0], bins) for bins in rows]
    np.testing.assert_allclose(vmap(grad(f), (None, 0))(X[0], rows), want)
    count = jit(lambda bins: np.bincount(bins))
    assert [count(bins).tolist() for bins in rows[:3]] == [np.bincount(bins).tolist() for bins in rows[:3]]
    for bad in -rows[0], rows[0] / 7:
        with pytest.raises(ValueError, match="whole numbers from 0 up"):
            count(bad)
