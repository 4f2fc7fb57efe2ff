"""A trace is refused if the function gives another answer on plain numbers."""

import math
import numbers

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import TraceError, Value, grad, hessian, jit, scan, sum_over, vmap, where, while_loop


def forgiving(v):
    try:
        return math.log(v)
    except Exception:
        return -1e9


TELLING = [
    lambda v: 2 * v if isinstance(v, float) else 0.0,
    lambda v: 2 * v if isinstance(v, numbers.Real) else v,
    lambda v: 2 * v if np.issubdtype(np.asarray(v).dtype, np.floating) else v,
    forgiving,
]
PLACES = {
    "jit": lambda f: jit(f)(3.0),
    "an array's item": lambda f: jit(lambda x: f(x[0]))(np.array([3.0, -2.0])),
    "a large array's item": lambda f: jit(lambda x: f(x[0]) + x.mean())(np.full(5000, 3.0)),
    "vmap": lambda f: vmap(f)([3.0, 4.0]),
    "vmap in jit": lambda f: jit(lambda x: vmap(f)(x).sum())(np.array([3.0, 4.0])),
    "jit in jit": lambda f: jit(lambda x: jit(f)(x) + 1)(3.0),
    "grad": lambda f: jit(grad(f))(3.0),
    "after grad": lambda f: jit(lambda x: grad(np.sin)(x) * f(x))(3.0),
    "hessian": lambda f: vmap(hessian(f))([3.0]),
    "sum_over": lambda f: jit(grad(lambda w: sum_over(lambda t: w * f(t), np.full(10**5, 3.0))))(1.0),
    "scan": lambda f: jit(lambda x: scan(lambda s, _: (s + f(s), s), x, length=10**3)[0])(3.0),
    "after scan": lambda f: jit(lambda x: f(scan(lambda s, _: (s + 1, s), x, length=10**3)[1].sum()))(3.0),
    "while_loop": lambda f: jit(lambda x: while_loop(lambda s: s < 99, lambda s: s + 1 + abs(f(s)), x))(3.0),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("f", TELLING)
def test_telling_a_value_from_a_float_is_refused(f, place):
    with pytest.raises(TraceError, match=r"test_plain.py.*plain numbers.*type.*except"):
        PLACES[place](f)


def test_fit_says_so_too():
    with pytest.warns(RuntimeWarning, match="plain numbers"):
        nn.fit(nn.Neuron(1, None), [1.0, 2.0], [3.0, 4.0], loss=lambda y, t: y - forgiving(t), epochs=1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 0.0 if pd.isna(x[0]) else x[0],
        lambda x: x[pd.notnull(x)].sum(),
        lambda x: pd.Series(x).fillna(0).sum(),
        lambda x: pd.DataFrame({"a": x}).count().a * 1.0,
    ],
)
def test_a_nan_that_pandas_would_overlook_is_refused_when_it_comes(f):
    compiled = vmap(f)
    assert compiled([[1.0], [1.0]]).tolist() == [1, 1]
    with pytest.raises(TraceError, match=r"test_plain.py.*pd\..*np.isnan"):
        compiled([[1.0], [np.nan]])


def test_a_loops_body_may_not_ask_pandas_at_all():
    with pytest.raises(TraceError, match=r"pd.isna.*np.isnan"):
        jit(lambda x: sum_over(lambda t: 0.0 if pd.isna(t) else t, x))(np.ones(3))


@pytest.mark.parametrize("x", [1.0, -1.0])
@pytest.mark.parametrize("test", [lambda c: c is True, lambda c: c is not False])
def test_a_comparison_under_is_is_refused_even_if_this_call_would_agree(test, x):
    with pytest.raises(TraceError, match=r"x > 0.*bool\(a < b\)"):
        jit(lambda x: x if test(x > 0) else -x)(x)


def test_a_comparison_that_nothing_uses_does_no_harm():
    def term(x, clipped=False):
        is_large = x > 1
        return where(is_large, 1.0, x) if clipped else x

    assert jit(lambda x: sum_over(term, x))(np.arange(4.0)) == 6


def test_a_loop_is_checked_on_one_turn_and_the_check_leaves_no_mark():
    turns = []

    def term(t):
        turns.append(t)
        return t if isinstance(t, Value) or t == 0 else pytest.fail("a second turn ran on floats")

    assert jit(lambda x: x * sum_over(term, np.arange(100.0)))(2.0) == 9900
    assert len(turns) == 1


def test_a_python_loop_that_waits_on_a_derivative_ends():
    def descend(x):
        while abs(slope := grad(lambda v: (v - 3) ** 2)(x)) > 0.1:
            x = x - 0.5 * slope + 0 * x.exp() if isinstance(x, Value) else x
        return x

    with pytest.raises(TraceError, match="plain numbers"):
        jit(descend)(1.0)


def chaotic(x):
    for _ in range(90):
        x = np.exp(np.log(3.99 * x * (1 - x))) + 1e-3 * (np.sum(x * np.arange(9) / 7) / 9 * 0.1 - x)
    return x


@pytest.mark.parametrize(
    "f",
    [
        chaotic,
        lambda x: np.sum(1e12 * x) - sum(1e12 * x[::-1]),
        lambda x: (0.1 + x.tolist()[0] * np.float32(0.1) - 0.11) * 1e3,
    ],
)
def test_rounding_however_magnified_is_no_other_answer(f):
    assert np.isfinite(jit(f)(np.linspace(0.1, 0.9, 9))).all()
