"""`autograd.scipy.linalg` beside SciPy's own."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from agreement import assert_compiles, assert_same_slopes, numbers

import autograd
from autograd import grad, gradcheck, jit
from autograd.scipy import linalg

POINTS = np.random.default_rng(0).normal(size=(2, 3, 3)) / 2 + 3 * np.eye(3)
CASES = {
    "upper triangle": lambda m, a: m.solve_triangular(a, a[0] ** 2),
    "lower triangle, transposed": lambda m, a: m.solve_triangular(a, a[:, :2], "T", lower=True),
    "unit diagonal": lambda m, a: m.solve_triangular(a, [1, 2, 3], 2, unit_diagonal=True),
    "cho_factor": lambda m, a: np.triu(m.cho_factor(a)[0]) + np.tril(m.cho_factor(a, True)[0]),
    "cho_solve": lambda m, a: m.cho_solve(m.cho_factor(a), a[1]) + m.cho_solve((a, True), [1, 0, 2]),
    "tridiagonal": lambda m, a: m.solve_banded((1, 1), a, a[:, :2] ** 2),
    "two diagonals below": lambda m, a: m.solve_banded((2, 0), np.hstack([a + 1, a[:, :1]]), [1, 2, 3, 4]),
    "more diagonals than fit": lambda m, a: m.solve_banded((0, 2), a[:, :2] + 1, a[0, :2]),
    "expm": lambda m, a: m.expm(a - 3 * np.eye(3)),
    "expm of a stack": lambda m, a: m.expm(np.stack([a[:2, :2], a[1:, :2]]) / 3),
}


def slopes_of(f):
    return grad(lambda a: np.sum(np.sin(f(a))))


@pytest.mark.parametrize("name", CASES)
def test_values_are_scipys_and_first_and_second_derivatives_are_right(name):
    f, a = partial(CASES[name], linalg), POINTS[0]
    np.testing.assert_allclose(f(a), CASES[name](scipy.linalg, a), rtol=1e-13, strict=True)
    np.testing.assert_allclose(numbers(f(autograd.array(a))), f(a), rtol=1e-13)
    assert_same_slopes(f, a)
    gradcheck(slopes_of(f), a)


def test_values_and_first_and_second_derivatives_compile():
    functions = [partial(f, linalg) for f in CASES.values()]
    assert_compiles(functions, POINTS)
    assert_compiles([slopes_of(f) for f in functions[1::2] + functions[4:5]], POINTS)


SOLVERS = [
    linalg.solve_triangular,
    lambda a, b, **options: linalg.cho_solve((a, False), b, **options),
    partial(linalg.solve_banded, (1, 1)),
]


@pytest.mark.parametrize("solve", SOLVERS)
def test_stacks_broadcast_and_data_may_come_in_any_form(solve):
    a, b = np.array([[2, 1, 0], [3, 4, 5], [0, 1, 3]]), [1, 0, 1]
    want = solve(a * 1.0, np.array(b, float))
    for given in a, a.tolist(), a.astype(np.float32), pd.DataFrame(a):
        np.testing.assert_array_equal(solve(given, pd.Series(b, dtype=bool)), want, strict=True)
    slopes = grad(lambda x: solve(x, b).sum())
    np.testing.assert_allclose(slopes(POINTS), list(map(slopes, POINTS)), rtol=1e-13)


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "compiled"])
@pytest.mark.parametrize("solve", SOLVERS)
def test_bad_input_raises_as_in_scipy(solve, wrap):
    slopes, holed = wrap(grad(lambda a, b: solve(a, b).sum())), POINTS[0].copy()
    holed[2, 0] = np.nan
    slopes(POINTS[0], np.ones(3))
    with pytest.raises(ValueError, match="infs or NaNs"):
        slopes(holed, np.ones(3))
    with pytest.raises(np.linalg.LinAlgError, match="ingular"):
        slopes(np.zeros((3, 3)), np.ones(3))
    with pytest.raises(ValueError, match="a row for each column"):
        slopes(POINTS[0], np.ones(4))


@pytest.mark.parametrize(
    ("solve", "unread"), [(SOLVERS[0], (2, 0)), (SOLVERS[1], (1, 0)), (SOLVERS[2], (0, 0))]
)
def test_what_is_not_read_may_hold_nan_if_unchecked(solve, unread):
    holed = POINTS[0].copy()
    holed[unread] = np.nan
    slope = grad(lambda w, a: solve(w * a, np.ones(3), check_finite=False).sum())
    assert slope(2.0, holed) == pytest.approx(slope(2.0, POINTS[0]))


@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize(
    "a", [np.zeros((3, 3)), np.triu(np.ones((3, 3)), 1), 10 * POINTS[0] - 40 * np.eye(3)]
)
def test_the_exponentials_gradient_keeps_its_digits_at_any_scale(a, size):
    want = size * scipy.linalg.expm_frechet(a.T, POINTS[1], compute_expm=False)
    np.testing.assert_allclose(grad(lambda a: (size * POINTS[1] * linalg.expm(a)).sum())(a), want, rtol=1e-11)
