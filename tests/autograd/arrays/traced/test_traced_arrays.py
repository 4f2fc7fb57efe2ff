"""Large arrays under a trace: one node for a call, the manners of a real array, and quick refusals."""

import numpy as np
import pandas as pd
import pytest

import autograd
import nn
from autograd import TraceError, grad, jit, jvp, scan, sum_over, value_and_grad, vmap
from autograd.compiler import capture
from autograd.engine.graph import nodes
from autograd.tracing import trace
from autograd.transforms.structure import pack

X = np.random.default_rng(0).normal(size=(40, 40))


def stencil(u):
    u = u.copy()
    for _ in range(3):
        u[1:-1, 1:-1] += 0.1 * np.sin(u[2:, 1:-1] + u[1:-1, :-2]) + np.roll(u, 1, 1)[1:-1, 1:-1]
    return u.std()


def descent(x):
    def step(w, _):
        return w - 0.01 * grad(lambda w: sum_over(lambda row: np.tanh(row @ w), x * 2))(w), w

    return scan(step, x[0], length=3)[1].sum()


VECTORISED = {
    "stencil": stencil,
    "loops": descent,
    "masks": lambda x: np.where((x > 0) & (x.T < 1), np.log(x), x.max(0)).mean(),
    "products": lambda x: np.einsum("ij,jk,k", x, x, x[0]) @ np.cumsum(x, 1)[:, -1],
    "softmax": lambda x: autograd.logsumexp(autograd.softmax(x) * x, axis=0).sum(),
    "joins": lambda x: (np.pad(np.hstack([x, x**2]), 1)[::2] ** 3).sum(),
    "lookups": lambda x: np.interp(x, [-1.0, 0, 2], x[0, :3]).sum(),
    "tangents": lambda x: jvp(np.sin, (x,), (x,))[1].sum(),
    "vmap": lambda x: vmap(lambda row, x: np.tanh(x @ row), (0, None))(x, x).sum(),
}


def nodes_made(f, side):
    captured = capture(
        lambda row, _: grad(f)(pack(row, (side, side))), [np.ones((side, side))], may_branch=False
    )
    return len(nodes(captured.ends()))


@pytest.mark.parametrize("name", VECTORISED)
def test_a_trace_does_not_grow_with_its_arrays(name):
    assert nodes_made(VECTORISED[name], 70) == nodes_made(VECTORISED[name], 700) < 300


@pytest.mark.parametrize("name", VECTORISED)
def test_whole_arrays_give_eagers_answer(name, whole_from):
    whole_from(8, 8)
    f, x = value_and_grad(VECTORISED[name]), X[:9, :9]
    for got, want in zip(jit(f)(x), f(x), strict=True):
        np.testing.assert_allclose(got, want, 1e-10, 1e-12)


def test_a_python_loop_over_rows_is_regrouped():
    def f(W, X):
        return sum(np.tanh(W @ row + row[0]).sum() * (row @ W).max() for row in X)

    W, rows = np.random.default_rng(1).normal(size=(64, 64)) / 8, np.resize(X, (20, 64))
    compiled = jit(f)
    assert compiled(W, rows) == pytest.approx(f(W, rows), rel=1e-12)
    (path,) = compiled._paths.version([f]).paths
    assert path.code.size < 100


def test_it_has_the_manners_of_an_array():
    def f(x):
        assert isinstance(x, np.ndarray)
        y = np.empty(40, dtype=x.dtype)
        y[:] = X.dot(x[0]) + np.asarray(x)[1]
        z = x * 2
        np.asarray(z[1:])[0, 0] = 7.0
        np.putmask(z, X > 1, 0.0)
        return y.sum() + z.sum() + (x.ravel() * pd.Series(X.ravel())).mean() + pd.Series(x.ravel()).sum()

    assert jit(f)(X) == pytest.approx(f(X), rel=1e-12)


def test_a_branch_on_an_array_takes_a_path_of_its_own():
    def f(x):
        while abs(x).max() > 1:
            x = np.tanh(x) * 0.5 + x[x > 2].sum() / 1000
        return x.sum() + x.argmax(1).sum()

    compiled = jit(f)
    for x in X, X / 10, X.T:
        assert compiled(x) == pytest.approx(f(x), rel=1e-12)


def test_a_loss_finds_the_logits_behind_a_whole_softmax():
    def loss(z):
        return nn.cross_entropy(autograd.softmax(z)[1], 1)

    assert jit(loss)(np.outer([1, 1000.0], np.arange(100, 0, -1))) == 1000


def test_a_write_to_an_argument_or_from_a_loops_body_is_refused():
    def doubles(x):
        x[1:] *= 2
        return x.sum()

    def counts(x):
        y = x * 2

        def row(r):
            y[0] += r
            return 0.0

        return sum_over(row, x) + y.sum()

    with pytest.raises(TraceError, match="changes an argument in place"):
        jit(doubles)(X)
    with pytest.raises(TraceError, match=r"y\[0\] \+= r.*from outside its loop"):
        jit(counts)(X)


def test_an_array_that_cannot_fit_is_refused_from_its_shape():
    with pytest.raises(TraceError, match=r"shape \(200000, 200000\), which takes 298 GB") as error:
        jit(lambda x: np.exp(x[:, None] - x).sum())(np.ones(200_000))
    assert "Python" not in str(error.value)
    with pytest.raises(TraceError, match=r"each of an array's 9,000,000 numbers.*np\.asarray"):
        jit(lambda x: np.asarray(np.outer(x, x)).sum())(np.ones(3000))


def test_arrays_that_cannot_fit_together_are_refused_before_any_is_made():
    with pytest.raises(TraceError, match="would take 12 GB at once"):
        jit(lambda x: tuple(np.outer(x, x + k) for k in (1.0, 2.0, 3.0, 4.0)))(np.ones(20_000))


def test_a_mask_that_a_failed_loop_decided_stays_a_branch():
    def f(x):
        mask = x[0] > 0
        return vmap(lambda v: x[0][mask].sum() * (v if v > 0 else 1.0))(x[1, :2])

    compiled, flipped = jit(f), np.vstack([-X[0], X[1:]])
    for x in X, flipped:
        assert compiled(x) == pytest.approx(f(x))


def test_an_array_that_the_function_kept_holds_the_numbers_of_its_trace():
    kept = {}

    def f(x):
        kept["squares"] = x * x
        return kept["squares"].sum()

    jit(f)(X)
    assert np.array_equal(np.concatenate([kept["squares"], X]).data, np.concatenate([X * X, X]))


def test_the_advice_for_too_many_nodes_suits_the_code(monkeypatch):
    monkeypatch.setattr(trace, "MAX_OPERATIONS", 2000)
    with pytest.raises(TraceError, match=r"X @ w for X\.dot\(w\)") as error:
        jit(lambda w: X.dot(w).sum())(X[0])
    assert "loops" not in str(error.value)
    with pytest.raises(TraceError, match="Python's loops are unrolled"):
        jit(lambda x: sum(np.sin(x * k) for k in range(100)))(X)
