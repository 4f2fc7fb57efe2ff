"""NumPy's functions on our arrays: those with a rule, and those that NumPy's own code gets right."""

import pickle
import warnings
from math import inf, nan

import numpy as np
import pandas as pd
import pytest
from agreement import assert_compiles, assert_no_branch, assert_same_slopes, assert_same_values, numbers
from programs import random_array_program
from stress import seeds

import autograd
from autograd import Value, grad, jit, value_and_grad, vmap
from autograd.arrays.array import ValueArray
from autograd.compiler.trace.resolver import Resolver
from autograd.transforms.structure import flatten

POINT = np.array([[0.3, -0.7, 1.2], [0.9, 0.1, -0.4]])
OTHERS = [POINT[::-1] * -1.3, POINT[:, ::-1] + 0.25]
AWKWARD = [[[1, nan, 0], [2, 2, -1]], [[nan, nan, nan], [0, 3, 0]], [[0, 0, 0], [0, 0, 0]]]
C = np.array([[1.0, 2.0], [-3.0, 0.5], [0.25, 4.0]])


def assigned(x):
    y = x.copy()
    y[y < 0] = 0.0
    y[0] *= y[1]
    y += 1
    np.add.at(y, (0, [1, 1]), x[1, :2])
    np.exp(x, out=y, where=x > 1)
    y.sort()
    return y


def masks(x):
    mask = x > 0
    mask &= ~(x > 1)
    mask[0, 1] = x[0, 0] > 0.5
    return (mask.T ^ (C > 0)).reshape(2, 3) * x + (1 - mask) * 2.0 + mask[0].astype(float) + ~mask[1, 1] * x


# Each is a function of x, and its text is its name.
ONE_PATH = """
x.sum(); x.sum(0); np.sum(x, axis=(0, 1), keepdims=True); np.sum(x, where=x > 0, initial=1.0)
x[:0].sum(0) + x[0]; x.prod(1); np.mean(x, -1); x.var(0, ddof=1); np.std(x[0] + C[:, 0])
np.average(x, 1, weights=[1, 2, 3]); np.trace(x); x.max(); np.min(x, 1, keepdims=True); x.max(0, initial=0.5)
np.ptp(x, 1); np.fmax.reduce(x, 1); np.cumsum(x); x.cumprod(1); np.maximum.accumulate(x, 1)
np.logaddexp.reduce(x, 1); np.subtract.outer(x[0], x[1]); np.add.reduceat(x[0], [0, 2]); np.diff(x)
np.trapezoid(x[0], x[1]); np.polyval(x[0], x[1]); np.polyval([1, 2], x); np.nansum(x, 1); np.nanprod(x)
np.nancumsum(x); np.nancumprod(x, 1); np.nanmean(x, 1); np.nanvar(x, 1, ddof=1); np.nanstd(x + C.T)
np.nanmax(x, 1); np.nanmin(x); np.nan_to_num(x, nan=2.0); np.nan_to_num(x[0, 1]); np.where(x > 0, x, x * x)
np.where(x[0, 0] > 0, x[0, 1], 2.0); np.where(C.T > 1, 1, x); np.where(x > 0, 1.0, -1.0)
np.where(x > 0, x > 1, x < -0.5); np.select([x > 1, x > 0], [x, 2 * x], -1.0); autograd.where(x > 0, x, 0.0)
np.clip(x, -0.5, 1); x.clip(max=0.5); np.clip(C.T, x, None); np.round(x + 0.013, 1); (100 * x + 1).round(-1)
(x > 0).sum(0); np.mean(x > 0); np.count_nonzero(x > 0, 1); (x > 1).any(1); np.all(x > -1)
np.isclose(x, 0.9, 0.01); np.where(~np.isnan(x[0, 1]), x[0, 1], 0.0); assigned(x); masks(x); np.sort(x)
np.sort(x, 0); np.sort(x, None); np.median(x); np.median(x, 1); np.nanmedian(x, 1)
np.quantile(x, [0.1, 0.8], axis=1); np.nanpercentile(x, 35); np.partition(x, 1)[:, 1]; x @ C; C @ x; x[0] @ C
x @ x[1]; x[0] @ x[1]; x[:, None] @ C; x.dot(C); np.dot(2.0, x); np.dot(x, np.stack([C, C])); np.inner(x, x)
np.vdot(x, C); np.tensordot(x, C, ([0, 1], [1, 0])); np.outer(x[0], x[1]); np.kron(x, C); np.cross(x[0], x[1])
np.einsum("ij,jk->ik", x, C); np.einsum("ij,ij,j", x, x, x[0]); np.convolve(x[0], [1, 2])
np.correlate(x[0], x[1], "full"); np.linalg.matrix_power(x @ C, 3); np.linalg.multi_dot([x, C, x])
np.linalg.norm(x); np.linalg.norm(x[0], 3); np.linalg.norm(x, axis=1, keepdims=True); np.linalg.norm(x, 1)
np.linalg.norm(x, inf); np.linalg.norm(x, -inf, 0); np.linalg.norm(x[1], 1); np.linalg.norm(x[0], 0)
np.linalg.vector_norm(x); np.linalg.norm(x, "fro"); np.concatenate([x, C.T]); np.exp(np.stack([x[0, 0], 2.0]))
np.roll(x, 1); np.tile(x, 2); np.diag(x[0]); np.tril(x); np.pad(x, 1); np.flip(x).T; np.append(x, 1.0)
np.zeros_like(x) + x; x.astype(float); np.vander(x[0]); np.cov(x); np.cov(x[0], x[1], bias=True)
np.convolve(x.ravel(), x[0], "same"); np.correlate(x[0, :2], x[1], "same"); np.diff(x, 2, prepend=1.0)
np.einsum("ii->i", x @ C); np.einsum("...j,kj", x, x); np.trapezoid(x, dx=0.5, axis=0); np.kron(x[0], x)
x.ndim * x.sum().copy()
np.cov(x, rowvar=False); np.corrcoef(x + C.T); np.sinc(x)
"""
LOOKUPS = """
np.interp(x, [-0.5, 0, 0.2, 1], [1, 3, 2, 5]); np.interp([-1, 0.5, 3], [0, 1, 2], x[0], left=x[1, 0], right=7)
np.interp(0.4, np.cumsum(np.exp(np.nan_to_num(x[0]))) - 1.1, [1, 3, 2]); np.interp(x[0, 0], [1], [2]) + x
np.interp(5 * x + 0.1, [3, 0, 1], [1, 3, 2], period=4)
"""
BRANCHING = """
np.nanargmax(np.append(x, 0.0)); x[x > 0].sum()
x[m := x > 0].sum() * np.ones(m.sum()).sum(); x[0, : (x[1] > 0).sum()].sum()
C.T[x > 0].sum() * x; x[0, x[0].argmax()]; np.argmin(x, 0); np.argsort(x)
x[0][np.argsort(x[1])]; np.searchsorted([0, 0.5, 1], x); np.searchsorted([0, 1], x, "right")
np.where(x > 0)[0].sum() * x; np.vectorize(lambda v: v if v > 0 else -v)(x); np.linspace(x[0, 0], 2.0, 4)
(x > 0).astype(int); np.unique(x).sum()
"""


def cases(text):
    return {code.strip(): eval(f"lambda x: {code}") for code in text.strip().replace("\n", ";").split(";")}


ONE_PATH, LOOKUPS, BRANCHING = map(cases, (ONE_PATH, LOOKUPS, BRANCHING))
ALL = ONE_PATH | LOOKUPS | BRANCHING


@pytest.mark.parametrize("name", ALL)
def test_a_function_has_numpys_values_and_the_right_slopes(name):
    for point in POINT, *AWKWARD:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of slices that are all NaN
            assert_same_values(ALL[name], np.array(point, float))
    assert_same_slopes(ALL[name], POINT)
    if name in ONE_PATH:
        assert_no_branch(ALL[name], POINT)


@pytest.mark.parametrize("group", [ONE_PATH, LOOKUPS, BRANCHING], ids=["one path", "lookups", "branching"])
def test_the_functions_compile(group):
    assert_compiles(list(group.values()), [POINT, *OTHERS])


@pytest.mark.parametrize("name", ONE_PATH | LOOKUPS)
def test_a_function_has_numpys_values_on_whole_arrays(name, whole_from):
    whole_from(2, 2)
    for point in np.array([POINT, AWKWARD[0]]):
        trace = Resolver(may_branch=False)
        with trace.watching():
            found = flatten(ALL[name](trace.given(point.copy)), bools=True, whole=True)[0]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            want = np.ravel(ALL[name](point)) * 1.0
        np.testing.assert_allclose(np.concatenate(list(map(trace.numbers, found))), want, 1e-12, 1e-15)


def test_the_functions_compile_on_whole_arrays(whole_from):
    whole_from(2, 2)
    assert_compiles([*(ONE_PATH | LOOKUPS).values()], [POINT, *OTHERS], by_rows=False)


def test_interpolation_is_one_path():
    runs = []

    def f(x):
        runs.append(None)
        return [each(x) for each in LOOKUPS.values()]

    compiled = jit(f)
    compiled(POINT)
    traced = len(runs)
    for point in OTHERS:
        compiled(point)
    assert len(runs) == traced


@pytest.mark.parametrize("seed", seeds(8))
def test_random_programs_compile_to_eagers_answer_at_ties_and_nan(seed):
    f = value_and_grad(random_array_program(seed))
    rows = np.random.default_rng(seed).choice([0, 0, 1, 1, -1, 0.5, 2, -0.25, 4, inf, nan], (20, 4))
    want = [np.hstack(f(row)) for row in rows]
    np.testing.assert_allclose(np.column_stack(vmap(f)(rows)), want, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 5, 8, 13])
def test_compiled_sorting_is_stable_and_puts_nan_last(count):
    rows = np.random.default_rng(count).choice([0, 1, 2, 3, 4, inf, nan], (200, count))
    order = np.argsort(rows, kind="stable")
    values, slopes = vmap(lambda x: (np.sort(x), grad(lambda x: np.sort(x) @ np.arange(count))(x)))(rows)
    np.testing.assert_array_equal(values, np.sort(rows))
    np.testing.assert_array_equal(slopes, np.argsort(order))


@pytest.mark.parametrize(
    "index",
    [
        lambda i, j: i,
        lambda i, j: (i, j),
        lambda i, j: (slice(None), j),
        lambda i, j: (..., j),
        lambda i, j: (0, None, j),
        lambda i, j: (i, slice(1, None), [j, i]),
        lambda i, j: np.stack([i, j, i]),
        lambda i, j: (slice(None), np.arange(2), np.stack([j, i])),
        lambda i, j: (np.array([True, False, True]), j),
    ],
)
def test_indexing_by_values_follows_numpy_and_is_one_path(index):
    table, runs = np.arange(36.0).reshape(3, 3, 4), []

    def f(p, i, j):
        runs.append(None)
        return p[index(i, j)]

    compiled = jit(f)
    compiled(table, 0.0, 0.0)
    traced = len(runs)
    for i, j in (1, 2), (2, -1):
        want = table[index(i, j)]
        np.testing.assert_array_equal(
            numbers(autograd.array(table)[index(Value(i), Value(j))]), want, strict=True
        )
        np.testing.assert_array_equal(compiled(table, float(i), float(j)), want, strict=True)
    assert len(runs) == traced


def test_a_lookup_adds_into_the_item_and_checks_its_range():
    p = autograd.array([1, 2, 3])
    p[autograd.array([2, 0, 2])].sum().backward()
    assert [x.grad for x in p] == [1, 0, 2]
    with pytest.raises(IndexError, match="3 items, got 3"):
        p[Value(3)]
    with pytest.raises(IndexError, match="got a bool"):
        p[np.array([True, False, True], dtype=object)]


def test_array_makes_leaves_of_numbers_and_keeps_values():
    v, leaves = Value(2), autograd.array(np.arange(4).reshape(2, 2))
    assert (type(leaves), leaves.shape, leaves[1, 1].op, leaves[1, 1].data) == (ValueArray, (2, 2), "", 3)
    assert autograd.array([v, 1])[0] is v
    assert numbers(pickle.loads(pickle.dumps(leaves))).tolist() == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="rows of one length"):
        autograd.array([[1, 2], [3]])
    with pytest.raises(TypeError, match="real number, got str"):
        autograd.array(["1"])


def test_sums_and_products_are_single_nodes():
    x = autograd.array(POINT)
    assert (x.sum().op, (x @ C)[0, 0].op, np.dot(x[0], x[1]).op) == ("total", "dot", "dot")
    assert type(Value(2) * C) is type(autograd.exp([Value(1)])) is ValueArray


@pytest.mark.parametrize("function", [np.linalg.eig, np.linalg.eigvals, np.fft.fft])
def test_a_function_with_no_rule_is_refused_by_name(function):
    with pytest.raises(TypeError, match=f"{function.__name__} does not take Values"):
        function(autograd.array(np.eye(2)))


def test_an_option_with_no_rule_is_refused_by_name():
    with pytest.raises(TypeError, match=r"numpy\.nanmax.*'initial'"):
        np.nanmax(autograd.array([1, 2]), initial=0)


def test_a_masked_array_keeps_its_gaps():
    data = np.ma.array([2.0, 3.0], mask=[False, True])
    assert grad(lambda x: (x * data).sum())(np.ones(2)).tolist() == [2, 0]


def test_a_series_keeps_its_labels():
    a, b = pd.Series([1.0, 2.0], ["u", "v"]), pd.Series([10.0, 20.0], ["v", "u"])
    assert grad(lambda x: (x * a * b).sum())(np.ones(2)).tolist() == [20, 20]


def test_the_gradient_of_a_function_in_a_module_pickles():
    assert pickle.loads(pickle.dumps(grad(np.log10)))(2.0) == grad(np.log10)(2.0)
    assert pickle.loads(pickle.dumps(grad(autograd.mean)))([1.0, 2.0]).tolist() == [0.5, 0.5]
