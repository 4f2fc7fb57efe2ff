"""`autograd.scipy.special` has SciPy's arguments and values."""

from math import inf, nan

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from agreement import assert_compiles, assert_no_branch, numbers
from edges import TRUTHS

import autograd
from autograd import grad, gradcheck, jacobian, value_and_grad, vmap
from autograd.arrays.scalars import SCIPY
from autograd.scipy import special

A = np.array([[0.3, -1.2, 2.0], [1.5, 0.7, -0.4]])
HARD = np.array([[1000, 999, -inf], [-inf, -inf, -inf], [inf, 1, 2], [nan, 1, 2], [0, -40, -50]])
CALLS = [
    lambda s, a: s.logsumexp(a),
    lambda s, a: s.logsumexp(a[0, 0]),
    lambda s, a: s.logsumexp(list(a[0]), keepdims=True),
    lambda s, a: s.logsumexp(a, -1, keepdims=True),
    lambda s, a: s.logsumexp(a, (0, 1), [2, 0, 1]),
    lambda s, a: np.stack(s.logsumexp(a, 1, return_sign=True)),
    lambda s, a: np.stack(s.logsumexp(a, 1, [-1, 2, 0], True, True)),
    lambda s, a: s.softmax(a),
    lambda s, a: s.softmax(a, 1),
    lambda s, a: s.log_softmax(a),
    lambda s, a: s.log_softmax(a, axis=0),
]
WEIGHTED = [lambda s, a: s.logsumexp(A[0], b=a * a, keepdims=True), lambda s, a: s.logsumexp(a, 0, a - A + 1)]


def test_the_ufuncs_are_those_that_work():
    ufuncs = {x for x in vars(special).values() if isinstance(x, np.ufunc)}
    assert ufuncs == {getattr(scipy.special, name) for name in SCIPY}


@pytest.mark.parametrize("call", CALLS + WEIGHTED)
def test_values_are_scipys_and_derivatives_pass_gradcheck(call):
    for a in A, autograd.array(A):
        np.testing.assert_allclose(numbers(call(special, a)), call(scipy.special, A), 1e-13, strict=True)
    gradcheck(value_and_grad(lambda a: np.sum(np.sin(call(special, a)))), A)
    assert_no_branch(lambda a: call(special, a), A)


@pytest.mark.parametrize("call", [CALLS[3], CALLS[5], CALLS[6]])
def test_logsumexp_agrees_at_infinities_and_overflows(call):
    want = call(scipy.special, HARD)
    np.testing.assert_allclose(numbers(call(special, autograd.array(HARD))), want, rtol=1e-13, atol=1e-15)


def test_a_weight_of_zero_hides_its_term_but_has_a_slope():
    assert special.logsumexp(autograd.array([nan, 5000, 1]), b=[0, 0, 1]).data == 1
    assert grad(lambda b: special.logsumexp([0, 1], b=b))([1, 0]) == pytest.approx([1, np.e])


def test_the_gradients_compile_with_their_own():
    f = grad(lambda a: sum(np.sum(np.sin(call(special, a))) for call in CALLS + WEIGHTED))
    assert_compiles([f], [A, A + 0.1])


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("ndtri", [5e-324, *np.geomspace(1e-300, 1e-8, 30), *np.geomspace(1e-8, 0.49, 50), 0.6, 1 - 1e-15]),
        ("erfinv", [*np.geomspace(1e-300, 0.9, 20), *(np.geomspace(1e-16, 0.9, 60) - 1)]),
        ("erfcx", [*np.linspace(-3, 9, 50), *np.geomspace(9, 1e300, 20)]),
    ],
)
def test_the_inverses_and_erfcx_hold_in_their_tails(name, points):
    with mp.workdps(50):
        want = [float(TRUTHS[name](mp.mpf(x))) for x in points]
    f = getattr(special, name)
    for found in f(autograd.array(points)).data, vmap(f)(np.array(points)):
        np.testing.assert_allclose(found, want, rtol=3e-15)


def test_the_quantile_inverts_the_distribution_to_second_order():
    f = jacobian(lambda x: special.ndtri(special.ndtr(x)))
    assert (f(-30.0), grad(f)(-3.0)) == pytest.approx((1, 0), abs=1e-11)
