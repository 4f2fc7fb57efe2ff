"""Each density has SciPy's values, wherever it is asked, and two orders of derivative, however it is run."""

import pickle
from itertools import product
from math import inf, nan

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from agreement import assert_compiles, assert_no_branch, numbers

import autograd
from autograd import Value, grad, gradcheck, hessian, jit, sum_over, value_and_grad
from autograd.scipy import stats

POINTS = [-inf, -1.0, 0.0, 0.25, 1.0, 2.0, 3.0, 7.5, inf, nan]
SHAPES = [-1.0, 0.0, 0.5, 1.0, 3.0, nan]
PLACES = [(0.0, 1.0), (-1.0, 2.0), (0.0, 0.0), (1.0, -2.0), (nan, 1.0)]
GRIDS = {
    **{name: [(x, *place) for x in POINTS for place in PLACES] for name in ("norm", "expon")},
    **{
        name: [(x, a, *place) for x, a, place in product(POINTS, SHAPES + [inf] * (name == "t"), PLACES)]
        for name in ("t", "gamma", "lognorm")
    },
    "beta": [(*xs, *place) for *xs, place in product(POINTS, SHAPES, SHAPES, PLACES[:3])],
    "poisson": list(product(POINTS, SHAPES, [0, 1])),
    "binom": list(product(POINTS, SHAPES, [-0.5, 0, 0.3, 1, 2, nan], [0, 1])),
}
COV = np.array([[2.0, 0.3, 0.1], [0.3, 1.0, -0.2], [0.1, -0.2, 0.5]])
ROWS = np.random.default_rng(0).normal(size=(2, 4, 3))
SHARES = np.array([[0.2, 0.5], [0.3, 0.0], [0.5, 0.5]])
MODELS = {
    "norm": lambda s, p: s.norm.logpdf([p[0], 3], p[1], p[2]) + s.norm.pdf(p[0], scale=p[3]),
    "cdf": lambda s, p: s.norm.cdf(*p[:3]) + s.norm(p[1], scale=p[3]).logcdf(np.array([-50, 2])),
    "t": lambda s, p: s.t.logpdf(*p) + s.t.pdf([1, 2], df=p[1]),
    "gamma": lambda s, p: s.gamma.logpdf(*p) + s.gamma.pdf([-1, 2], p[1], scale=p[3]),
    "beta": lambda s, p: s.beta.logpdf(p[2], p[0], p[1], scale=p[3]) + s.beta(*p[:2]).pdf([0.3, 2]),
    "expon": lambda s, p: s.expon.logpdf(p[0], p[2], p[3]) + s.expon.pdf([-1, 2], scale=p[1]),
    "lognorm": lambda s, p: s.lognorm.logpdf(*p) + s.lognorm.pdf([-1, 2], p[1]),
    "poisson": lambda s, p: s.poisson.logpmf(3, p[0]) + s.poisson.pmf([0, 0.5, 4], mu=p[1]),
    "binom": lambda s, p: s.binom.logpmf(3, 10, p[2]) + s.binom.pmf([0, 5, 6], 5, p[2] / p[0]),
    "dirichlet": lambda s, p: s.dirichlet.logpdf(p[:2] / 10, p[1:]) + s.dirichlet.pdf(SHARES[:, 0], p[:3]),
    "vectors": lambda s, p: (
        s.multivariate_normal.logpdf(p[:3], p[1:], COV + np.outer(p[:3], p[:3]))
        + s.multivariate_normal(p[:3], COV * p[3]).pdf(ROWS[0])
        + s.multivariate_normal.logpdf(ROWS[0], P[1:], cov=p[:3])
    ),
}
P = np.array([2.5, 1.7, 0.4, 1.2])


def assert_same(ours, theirs, *arguments):
    """On plain numbers, and with each argument in turn made of Values."""
    with np.errstate(all="ignore"):
        want = theirs(*arguments)
    found = [ours(*arguments)]
    assert type(found[0]) is type(want)
    for k, x in enumerate(arguments):
        if x is not None:
            found.append(numbers(ours(*arguments[:k], autograd.array(x)[()], *arguments[k + 1 :])))
    for each in found:
        np.testing.assert_allclose(each, want, rtol=1e-12, atol=1e-15, strict=True)


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")
def test_values_are_scipys_outside_the_support_and_for_bad_parameters_too(name):
    for method in getattr(stats, name).functions:
        ours, theirs = (getattr(getattr(package, name), method) for package in (stats, scipy.stats))
        assert_same(ours, theirs, *np.array(GRIDS[name]).T)
        assert_same(ours, theirs, *[1.0, 2.0, 0.5][: len(GRIDS[name][0])])


@pytest.mark.parametrize(
    "arguments",
    [
        (ROWS, P[:3], COV),
        (ROWS[0, 0], None, COV),
        (ROWS[:1, :2], P[:3], COV),
        (ROWS[0], P[:3], P[1:]),
        (ROWS[0], P[:3], 2.0),
        (0.5, P[:3], COV),
        (P, 1.0, 2.0),
        (P, None, [[2.0]]),
        (0.5,),
    ],
)
def test_a_multivariate_normal_takes_scipys_shapes(arguments):
    assert_same(stats.multivariate_normal.logpdf, scipy.stats.multivariate_normal.logpdf, *arguments)


@pytest.mark.parametrize("x", [SHARES, SHARES[:2], SHARES[:, 0], SHARES[:2, 0], SHARES[:, :1]])
def test_a_dirichlet_takes_scipys_shapes(x):
    assert_same(stats.dirichlet.pdf, scipy.stats.dirichlet.pdf, x, [0.5, 1, 3])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("dirichlet", ([0.5, 0.6], [1, 2])),
        ("dirichlet", ([-0.5, 1.5], [1, 2])),
        ("dirichlet", ([0, 1], [0.5, 2])),
        ("dirichlet", ([0.5, 0.5], [0, 2])),
        ("dirichlet", ([0.5, 0.5], [1, 2, 3, 4])),
        ("multivariate_normal", ([0, 0], [0, 0], [[1, 2], [2, 1]])),
        ("multivariate_normal", ([0, 0], [0, 0], [1, -1])),
        ("multivariate_normal", ([0, 0], [0, 0], np.eye(3))),
    ],
)
def test_what_scipy_refuses_is_refused_compiled_too(name, arguments):
    ours = getattr(stats, name).logpdf
    for logpdf in getattr(scipy.stats, name).logpdf, ours, jit(ours):
        with pytest.raises(ValueError):
            logpdf(*map(np.array, arguments))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_passes_gradcheck_to_second_order_without_a_branch(name):
    def f(p):
        return np.sum(MODELS[name](stats, p))

    assert f(P) == pytest.approx(np.sum(MODELS[name](scipy.stats, P)), rel=1e-12)
    gradcheck(value_and_grad(f), P)
    assert_no_branch(f, P)


def test_the_gradients_compile_with_their_own():
    assert_compiles([grad(lambda p: sum(np.sum(f(stats, p)) for f in MODELS.values()))], [P, P * 0.9])


def test_data_may_be_captured_passed_or_looped_over_in_any_form():
    counts = np.random.default_rng(0).poisson(3, 300)
    want = counts.sum() / 2 - len(counts)

    def likelihood(mu, counts):
        return stats.poisson.logpmf(counts, mu).sum()

    for data in counts.tolist(), counts.astype(np.uint8), pd.Series(counts):
        assert jit(grad(lambda mu, data=data: likelihood(mu, data)))(2.0) == pytest.approx(want)
    assert jit(grad(likelihood))(2.0, counts) == pytest.approx(want)
    looped = jit(grad(lambda mu: sum_over(stats.poisson(mu).logpmf, counts)))
    assert looped(2.0) == pytest.approx(want)


def test_a_point_outside_the_support_spoils_no_gradient():
    assert hessian(lambda a: stats.gamma.pdf([-1, 0, 2], a).sum())(3) == hessian(stats.gamma.pdf, 1)(2, 3)
    assert hessian(lambda s: stats.norm.cdf([-inf, 1, inf], 0, s).sum())(2) == hessian(stats.norm.cdf, 2)(
        1, 0, 2
    )


def test_a_frozen_distribution_pickles_and_compiled_code_sees_its_parameters_change():
    means = np.zeros(2)
    frozen = stats.norm(means, scale=2)
    assert pickle.loads(pickle.dumps(frozen)).dist is stats.norm
    compiled = jit(lambda x: frozen.cdf(x).sum())
    assert compiled(0.0) == 1
    means += 1000
    assert compiled(0.0) == 0
    with pytest.raises(AttributeError, match="Take rvs from SciPy"):
        frozen.rvs()


def test_large_parameters_lose_no_digits():
    with mp.workdps(40):
        rare = mp.log(mp.binomial(10**12, 2) * mp.mpf(1e-12) ** 2 * (1 - mp.mpf(1e-12)) ** (10**12 - 2))
    assert stats.binom.logpmf(2, 10**12, Value(1e-12)).data == pytest.approx(float(rare), rel=1e-13)
    assert stats.t.logpdf(1, Value(1e15)).data == pytest.approx(stats.norm.logpdf(1), rel=1e-13)
