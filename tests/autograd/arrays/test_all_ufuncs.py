"""Each of NumPy's ufuncs, and of SciPy's, agrees with the original or is refused by name."""

from itertools import product
from math import inf, nan

import numpy as np
import pytest
from agreement import assert_compiles, assert_no_branch, assert_same_values, numbers
from scipy import special

import autograd
from autograd import Value, grad, gradcheck, hessian, jit, vmap
from autograd.arrays.scalars import SCIPY

UFUNCS = {x.__name__: x for x in vars(np).values() if isinstance(x, np.ufunc)}
REFUSED = "bitwise_and bitwise_count bitwise_or bitwise_xor invert left_shift right_shift gcd lcm"
REFUSED = [*REFUSED.split(), "frexp", "nextafter", "spacing", "isnat"]
TAKEN = {name: x for name, x in UFUNCS.items() if name not in REFUSED}
TAKEN |= {f"special.{name}": getattr(special, name) for name in SCIPY}
POINT = np.array([[0.3, 0.7], [0.22, 0.61]])
AWKWARD = [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -2.5, 3.5, 1e-300, 1e300, inf, -inf, nan]


def call(ufunc):
    """The ufunc as a function of one matrix."""

    def f(x):
        first = x + 1 if ufunc is np.arccosh else x
        results = ufunc(first, *[[2, -3] if ufunc is np.ldexp else x[::-1] + 0.05][: ufunc.nin - 1])
        return np.stack(results) if ufunc.nout > 1 else results

    return f


@pytest.mark.parametrize("name", TAKEN)
def test_a_ufunc_agrees_with_the_original_and_passes_gradcheck_without_a_branch(name):
    f = call(TAKEN[name])
    assert_same_values(f, POINT)
    assert_no_branch(f, POINT)
    if f(POINT).dtype != bool:
        gradcheck(lambda x: (f(x) * [1.0, -2.0]).sum(), POINT)


@pytest.mark.parametrize("name", [name for name, x in TAKEN.items() if not x.signature and x is not np.ldexp])
def test_a_ufunc_agrees_at_awkward_numbers_on_a_value_and_on_arrays(name):
    ufunc = TAKEN[name]
    points = np.array(list(product(AWKWARD, repeat=ufunc.nin)))
    if ufunc is special.betaln:  # at poles and at infinity, SciPy's answers are conventions
        points = points[((points > 0) & (points < inf)).all(axis=1)]
    if ufunc in (special.psi, special.gammaln):
        points = points[~np.signbit(points[:, 0]) | (points[:, 0] == -2.5)]
    with np.errstate(all="ignore"):
        want = np.array(ufunc(*points.T), float)
    np.testing.assert_allclose(numbers(ufunc(*autograd.array(points.T))), want, rtol=1e-12, atol=1e-15)
    singly = numbers([ufunc(*map(Value, point)) for point in points])
    np.testing.assert_allclose(singly.T, want, rtol=1e-12, atol=1e-15)


def test_all_the_ufuncs_compile():
    assert_compiles(list(map(call, TAKEN.values())), [POINT, POINT.T, 0.9 * POINT[::-1]])


@pytest.mark.parametrize("ufunc", [*map(UFUNCS.get, REFUSED), special.jv], ids=lambda x: x.__name__)
def test_the_rest_are_refused_by_name_with_a_reason(ufunc):
    for x in Value(2), autograd.array([2, 3]):
        with pytest.raises(TypeError, match=f"{ufunc.__name__} does not take Values: it "):
            ufunc(*[x] * ufunc.nin)


def test_ldexp_spans_the_range_of_floats_and_takes_no_value_as_its_exponent():
    assert np.ldexp(Value(5e-324), 2000).data == np.ldexp(5e-324, 2000)
    with pytest.raises(TypeError, match="plain integer"):
        np.ldexp(1.0, Value(2))


@pytest.mark.parametrize(
    ("f", "x", "want"),
    [
        (grad(np.log10), 2.0, 0.21714724),
        (grad(special.gammaln), 2.5, 0.70315664),
        (hessian(special.gammaln), 2.5, 0.49035776),
        (special.log_ndtr, -9.0, -43.62814911),
        (grad(special.log_ndtr), -9.0, 9.10852311),
        (grad(lambda x: np.interp(x, [0, 1, 2], [0, 1, 4.0])), 1.5, 3),
        (grad(lambda y: np.interp(1.25, [0, 1, 2], y)), np.ones(3), [0, 0.75, 0.25]),
        (grad(lambda x: np.linalg.norm(x) ** 2), np.zeros(2), [0, 0]),
        (grad(lambda x: np.linalg.norm(x, 3)), np.zeros(2), [0, 0]),
        (grad(lambda x: special.xlogy(0, x)), 0.0, 0),
        (grad(np.max), np.full(3, 0.1), [1 / 3] * 3),
        (np.max, np.array([1, nan, 0]), nan),
    ],
)
def test_known_answers_hold_eagerly_and_compiled(f, x, want):
    for got in numbers(f(autograd.array(x)[()])), jit(f)(x), vmap(f)([x] * 5)[3]:
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-8)
