"""Programs on which an array of Values could easily give another answer than one of floats."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from autograd import TraceError, grad, jit, scan, sum_over, value_and_grad

X, A = np.array([1.0, -2, 3]), np.ones((3, 3))
GAPS, MASKED = pd.Series([1.0, np.nan, 3]), np.ma.array([1.0, 2, 3], mask=[False, True, False])


def small_integers(x):
    y = np.zeros_like(x)
    y[0], y[1:] = np.uint8(200), [np.uint8(100), x[2]]
    return np.sum(y * y)


def masks_by_rows(x):
    mask = A * x[0] > 0
    for row in mask:
        row[row.argmax()] = False
    return (mask * A * x[0]).sum()


def sorted_and_written(x):
    y = np.sort(A * x[0], 0)
    y.ravel()[1] = 0
    return y.sum()


def made_like(x):
    y = np.zeros(3, like=x) + np.eye(3, like=x)
    y[0, 1] = x[1]
    y @= A
    return y.sum()


def counted(x):
    def step(counts, k):
        counts[k] += x[0]
        return counts, None

    return scan(step, np.zeros(3), [0, 2, -1])[0] @ x


CASES = {
    "small integers": (small_integers, 50009),
    "a mask's views": (masks_by_rows, 6),
    "sort's memory": (sorted_and_written, 8),
    "like": (made_like, 3),
    "a write at a row": (counted, 7),
    "dot of masks": (lambda x: (np.dot(A * x[0] > 0, A > 0) * x[0]).sum(), 9),
    "inner of masks": (lambda x: np.inner(x > 0, x > 0) * x[0] + np.tensordot(x > 0, x > 0, 1), 2),
    "masks and lists": (lambda x: np.vdot(x > 0, [True] * 3) * x[0], 1),
    "sorted masks": (lambda x: x[np.sort(x > 0)].sum(), 1),
    "a plain array's dot": (lambda x: np.nan_to_num(special.expit(A.dot(x - x))).sum(), 1.5),
    "divmod": (lambda x: divmod(x[2], 2)[1] + len(x.sum().shape) + x.sum().copy(), 3),
    "argmin in a loop": (lambda x: sum_over(lambda row: x[np.argmin(row * x)], A), -6),
    "searchsorted in a loop": (lambda x: sum_over(lambda v: x[np.searchsorted([0, 2], v)], x), 2),
    "gaps in a Series": (lambda x: (GAPS * x[0]).sum() + (x * GAPS).mean(), 9),
    "a masked array": (lambda x: (x * MASKED).mean(), 5),
}


@pytest.mark.parametrize("name", CASES)
def test_eager_and_compiled_code_give_numpys_answer(name):
    f, want = CASES[name]
    eager, compiled = value_and_grad(f)(X), jit(value_and_grad(f))(X)
    assert f(X.copy()) == eager[0] == compiled[0] == want
    assert eager[1].tolist() == compiled[1].tolist()


REFUSED = {
    "~": (lambda x: np.where(~(x.sum() > 0), 0.0, x @ x), "~ turns a bool"),
    "~ in a loop": (
        lambda x: scan(lambda s, v: (np.where(~(v > 0), s, v), None), 0.0, x)[0],
        "~ turns a bool",
    ),
    "matrix": (lambda x: (x * A.view(np.matrix)).sum(), "np.matrix"),
    "masked": (lambda x: np.dot(x, MASKED), "gaps of a masked array"),
    "floats": (lambda x: np.zeros(3).__setitem__(0, x[0]), r"like=x"),
}


@pytest.mark.filterwarnings("ignore:Bitwise inversion:DeprecationWarning")  # Python's own, from 3.12
@pytest.mark.parametrize("name", REFUSED)
def test_what_would_give_another_answer_is_refused(name):
    f, message = REFUSED[name]
    for each in grad(f), jit(grad(f)):
        with pytest.raises(TypeError, match=message):
            each(X)


@pytest.mark.parametrize("argument", [MASKED, A.view(np.matrix)], ids=["masked", "matrix"])
def test_such_an_argument_is_refused(argument):
    for each in grad(np.sum), jit(np.sum):
        with pytest.raises(TypeError, match=r"masked array|np\.matrix"):
            each(argument)


def test_the_spread_of_equal_numbers_has_a_gradient():
    f = grad(lambda x: ((x - x.mean()) / (x.std() + 1e-3) * np.arange(3)).sum())
    for each in f, jit(f):
        np.testing.assert_allclose(each(np.full(3, 2.0)), [-1000, 0, 1000])


def test_a_plain_array_indexed_by_a_loops_row_points_to_take():
    with pytest.raises(TraceError, match=r"take\(array, k\)"):
        jit(lambda x: sum_over(lambda k: x[0] * A[k, 0], [0, 1]))(X)
