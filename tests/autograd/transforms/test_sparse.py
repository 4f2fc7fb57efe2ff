"""`sparse=True`: the dense derivative's numbers in a `csr_array`, eagerly and compiled."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import least_squares, minimize
from scipy.sparse import csr_array

from autograd import Value, grad, hessian, jacobian, jit, scan, sum_over, take, vmap, where

either = pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "compiled"])
X = np.linspace(0.1, 1.5, 40)


def band(u):
    return u[:-2] - 2 * u[1:-1] + u[2:] + 0.01 * np.exp(u[1:-1])


def valley(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def arrow(x):
    return ((x[0] * x[1:]) ** 2).sum()


CASES = {
    "band": (jacobian, band),
    "valley": (hessian, valley),
    "arrow": (hessian, arrow),
    "one result": (jacobian, lambda x: x[3] * x[7]),
    "constant": (jacobian, lambda x: [1.0, 2.0]),
    "linear": (hessian, lambda x: x.sum()),
    "where": (jacobian, lambda x: where(x > 1, x[::-1], x * x)),
    "product": (jacobian, lambda x: (x.reshape(10, 4) @ x[:8].reshape(4, 2)).ravel()),
    "scan": (jacobian, lambda x: scan(lambda s, row: (s.sin() * row, s), x[0], x[:6])[1]),
    "scan from 0": (jacobian, lambda x: scan(lambda s, row: (s * x[9] + row, s), 0.0, x[:6])[1]),
    "sum_over": (hessian, lambda x: sum_over(lambda t: (t * x[0] - x[5]) ** 4, X)),
    "take": (jacobian, lambda x: [take(x[:5], x[-1] // 1) * x[9], x[20]]),
}


@either
@pytest.mark.parametrize("name", CASES)
def test_a_sparse_derivative_equals_the_dense_one(name, wrap):
    transform, f = CASES[name]
    sparse = wrap(transform(f, sparse=True))
    for x in X, X[::-1] + 0.5:
        found = sparse(x)
        assert type(found) is csr_array
        found.check_format()
        np.testing.assert_allclose(found.toarray(), np.atleast_2d(transform(f)(x)), rtol=1e-12, atol=1e-12)


@either
@pytest.mark.parametrize(("name", "count"), [("band", 3 * 1498), ("valley", 4498), ("arrow", 4498)])
def test_the_dense_matrix_is_never_formed(name, count, wrap):
    transform, f = CASES[name]
    wrap(transform(f, sparse=True))(X)  # imports take memory too
    tracemalloc.start()
    try:
        found = wrap(transform(f, sparse=True))(np.linspace(1, 2, 1500))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.nnz == count
    assert peak < 8 * 1500**2


@either
def test_several_arguments_and_results_lie_end_to_end(wrap):
    f = wrap(jacobian(lambda a, b: {"y": a * b[1], "z": b}, (0, 1), sparse=True))
    assert f(2.0, np.array([3.0, 4.0])).toarray().tolist() == [[4, 0, 2], [0, 1, 0], [0, 0, 1]]


@either
def test_nothing_to_differentiate_gives_an_empty_matrix(wrap):
    assert wrap(jacobian(lambda x: x[:0], sparse=True))(X).shape == (0, 40)


def test_compiled_results_share_nothing():
    f = jit(jacobian(band, sparse=True))
    first, want = f(X), f(X).toarray()
    first.data[::2] = 0
    first.eliminate_zeros()
    assert np.array_equal(pickle.loads(pickle.dumps(f(X))).toarray(), want)


def test_jit_returns_sparse_matrices_among_other_results_and_follows_captured_values():
    w = Value(2.0)
    f = jit(lambda x: (x.sum(), {"J": jacobian(lambda v: w * v * v, sparse=True)(2 * x)}))
    for w.data in 2.0, 3.0:
        total, rest = f(np.arange(3.0))
        assert (total, rest["J"].diagonal().tolist()) == (3, [0, 4 * w.data, 8 * w.data])


def test_a_call_that_jit_leaves_to_python_is_sparse_too():
    w = Value(2.0)
    f = jit(lambda x: jacobian(lambda v: [w * v.sqrt()] * 5, sparse=True)(x - 1))
    assert [f(x).toarray()[4, 0] for x in (2.0, 1.0)] == [1, np.inf]


@either
def test_scipy_solves_with_them(wrap):
    def residuals(x):
        return x**3 + np.roll(x, 1) - 2

    solved = least_squares(residuals, X[:10] + 1, wrap(jacobian(residuals, sparse=True)))
    np.testing.assert_allclose(solved.x, 1, atol=1e-6)
    options = {"jac": wrap(grad(valley)), "hess": wrap(hessian(valley, sparse=True))}
    np.testing.assert_allclose(minimize(valley, X[:5] + 1, method="trust-constr", **options).x, 1, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda J: vmap(J)(np.ones((2, 5))), "cannot stack sparse"),
        (lambda J: J(np.array([Value(x) for x in X])), "cannot keep that graph"),
        (lambda J: jit(J)(np.array([Value(x) for x in X])), "cannot keep that graph"),
        (lambda J: grad(lambda x: J(x).sum())(X), "cannot be used inside"),
        (lambda J: jacobian(J)(X), "cannot be used inside"),
        (lambda J: jit(lambda x: J(x) @ x)(X), "cannot be used inside"),
        (lambda J: jit(lambda x: x[2:] @ J(x))(X), "cannot be used inside"),
    ],
)
def test_where_a_sparse_matrix_cannot_hold_it_is_refused(call, message):
    with pytest.raises(TypeError, match=message):
        call(jacobian(band, sparse=True))
