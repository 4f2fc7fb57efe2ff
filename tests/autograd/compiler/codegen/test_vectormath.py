import math

import mpmath as mp
import numpy as np
import pytest
from edges import FUNCTIONS, TRUTHS

from autograd import Value, vmap
from autograd.compiler.codegen import vectormath

RANGES = {
    "exp": (-745, 709.7),
    "expm1": (-50, 709.7),
    "tanh": (-25, 25),
    "log": (0, 1e6),
    "log1p": (-1, 1e3),
    "erf": (-6, 6),
    "erfc": (-6, 27.3),
    "lgamma": (0, 30),
    "sin": (-2e6, 2e6),
    "cos": (-2e6, 2e6),
}
SPECIAL = [0.0, -0.0, 5e-324, -5e-324, 1e-310, 1.0, -1.0, -2.0, 710.0, -746.0, 1e308, -1e308]
SPECIAL += [math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("name", RANGES)
def test_within_a_few_units_in_the_last_place(name, processor):
    rng = np.random.default_rng(0)
    xs = rng.uniform(*RANGES[name], 600) * np.concatenate([np.ones(200), 10 ** rng.uniform(-8, 0, 400)])
    xs = np.append(xs, np.arange(1, 9) ** 6 * math.pi / 2) if name in ("sin", "cos") else xs
    with mp.workdps(40):
        want = np.array([float(TRUTHS[name](mp.mpf(x))) for x in xs])
    assert (abs(vmap(FUNCTIONS[name])(xs) - want) / np.spacing(abs(want))).max() <= 6


@pytest.mark.parametrize("exponent", [None, -3, -2, -1, 0, 0.5, 1, 2, 3, 4, 6, 2.5])
def test_special_values_match_eager_to_the_sign_of_zero(exponent):
    def f(x):
        return [FUNCTIONS[name](x) for name in RANGES] if exponent is None else [x**exponent]

    got, want = vmap(f)(SPECIAL), np.array([[y.data for y in f(Value(x))] for x in SPECIAL])
    np.testing.assert_allclose(got, want, rtol=2e-15, atol=5e-324)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.filterwarnings("ignore:Descending")  # the argument that replaces it needs mpmath 1.4
def test_the_erfc_polynomial_is_the_stated_fit():
    def scaled(t):
        x = 4 * (1 + t) / (1 - t)
        return (x + 4) * mp.exp(x * x) * mp.erfc(x)

    with mp.workdps(60):
        fit = mp.chebyfit(scaled, [-1, 0.75], len(vectormath.ERFC_FIT))
    assert tuple(map(float, fit[::-1])) == vectormath.ERFC_FIT


@pytest.mark.filterwarnings("ignore:Descending")
def test_the_lgamma_polynomial_is_the_stated_fit():
    with mp.workdps(60):
        fit = mp.chebyfit(lambda t: mp.loggamma(2 + t) / t, [-0.5, 0.5], len(vectormath.LGAMMA_FIT))
    assert tuple(map(float, fit[::-1])) == vectormath.LGAMMA_FIT


def test_guards_do_not_depend_on_the_last_bits():
    def digits(x):
        return int(x.log() / math.log(10)) + (x.log().exp() == x)

    xs = 10.0 ** np.arange(1, 16)
    assert vmap(digits)(xs).tolist() == [digits(Value(x)) for x in xs]
