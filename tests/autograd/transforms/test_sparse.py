"""`sparse=True`: the dense derivative's numbers in a `csr_array`, eagerly and compiled."""

import pickle
import random
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import least_squares, minimize
from scipy.sparse import csr_array
from stress import seeds

from autograd import Value, grad, hessian, jacobian, jit, scan, sum_over, take, vmap, where, while_loop
from autograd.tracing import TraceError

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


def term(a, b):
    return np.sin(a) * b**2


def edges(x):
    return np.arange(2 * len(x)) * 7 % len(x), np.arange(2 * len(x)) // 2 - len(x)


def late(state, row):
    return (*state[1:], row), term(state[0], row)


def written_in_place(x):
    y = np.sin(x)
    y[2:] += x[:-2] ** 2
    y[::3] = y[1::3] * x[2::3]
    return y


# Each takes a vector and gives another as long, in which an item depends on a few items, or on earlier ones.
LOCAL_STEPS = {
    "vmap": lambda x: vmap(term)(x, np.roll(x, 1)),
    "vmap with a shared variable": lambda x: vmap(lambda a: term(a, x[2]))(x),
    "vmap in vmap": lambda x: vmap(lambda row: vmap(lambda a: term(a, row[0]))(row))(
        x.reshape(-1, 3)
    ).ravel(),
    "matrices": lambda x: vmap(lambda a: np.linalg.inv(a @ a.T + np.eye(2)))(x.reshape(-1, 2, 2)).ravel(),
    "a stack": lambda x: np.linalg.solve(np.sin(x.reshape(-1, 2, 2)) + 3 * np.eye(2), np.eye(2)).ravel(),
    "a delay": lambda x: scan(late, (x[-1], 0.0, 1.0), x)[1],
    "a running sum": lambda x: scan(lambda s, a: (s + a / 9, term(s, a)), 0.0, x)[1],
    "a sum beside a delay": lambda x: scan(lambda s, a: ((a, s[1] + a), term(s[0], a)), (1.0, 0.0), x)[1],
    "a short scan for each row": lambda x: vmap(
        lambda row: scan(lambda s, a: (term(a, s), s), row[2], row)[1]
    )(x.reshape(-1, 3)).ravel(),
    "steps in time": lambda x: scan(lambda u, _: (u + np.sin(np.roll(u, 1)), None), x, length=2)[0],
    "sum_over": lambda x: grad(lambda x: sum_over(term, x[1:], x[:-1]))(x),
    "the way back through a delay": lambda x: grad(lambda x: scan(late, (0.5, x[0]), x)[1].sum())(x),
    "lookups": lambda x: grad(lambda x: sum_over(lambda i, j: term(take(x, i), take(x, j + 1)), *edges(x)))(
        x
    ),
    "writes in place": written_in_place,
    "the way back through slices": lambda x: grad(lambda x: term(x[2:], x[:-2]).sum() + x[::3] @ x[1::3])(x),
    "running sums": lambda x: np.cumsum(np.sin(x).reshape(-1, 4), axis=1).ravel(),
    "the way back through those": lambda x: grad(lambda x: np.sin(x.reshape(-1, 3).cumsum(1)).sum())(x),
    "a stack of products": lambda x: (x.reshape(-1, 2, 2) @ np.sin(x[::-1].reshape(-1, 2, 2))).ravel(),
    "while_loop": lambda x: vmap(lambda a: while_loop(lambda s: abs(s) > 0.3, lambda s: s / 2, a))(x),
}


@pytest.mark.parametrize("name", LOCAL_STEPS)
def test_a_loop_or_an_array_keeps_the_pattern_that_eager_code_finds(name):
    x = np.linspace(0.1, 1.5, 72)
    found, want = (
        jit(jacobian(LOCAL_STEPS[name], sparse=True))(x),
        jacobian(LOCAL_STEPS[name], sparse=True)(x),
    )
    np.testing.assert_allclose(found.toarray(), want.toarray(), rtol=1e-11, atol=1e-13)
    assert found.nnz <= 1.05 * want.nnz


@pytest.mark.parametrize("seed", seeds(6))
def test_random_loops_have_eager_derivatives_whether_dense_or_sparse(seed):
    rng = random.Random(seed)
    first, second = rng.sample([f for name, f in LOCAL_STEPS.items() if name != "while_loop"], 2)
    turns, x = rng.choice([1, 2, 3]), np.random.default_rng(seed).uniform(-1, 1, rng.choice([12, 24, 72]))
    transform, f = rng.choice(
        [
            (jacobian, lambda x: second(first(x))),
            (jacobian, lambda x: scan(lambda u, _: (np.tanh(first(u)), u[3]), x, length=turns)[0]),
            (jacobian, lambda x: vmap(first)(np.stack([x, second(x)])).ravel()),
            (hessian, lambda x: (first(x) * x[::-1]).sum()),
        ]
    )
    found = jit(transform(f, sparse=seed % 3 > 0))(x)
    np.testing.assert_allclose(csr_array(found).toarray(), transform(f)(x), rtol=1e-9, atol=1e-11)


def test_a_long_loop_keeps_its_pattern():
    def f(x):
        return vmap(np.sin)(x) + scan(lambda before, a: (a, before), 0.0, x)[1]

    assert jit(jacobian(f, sparse=True))(np.ones(12_000)).nnz == 23_999


def test_a_pattern_too_full_for_the_memory_is_refused():
    with pytest.raises(TraceError, match="400,000,000 entries"):
        jit(jacobian(lambda x: x * x.sum(), sparse=True))(np.ones(20_000))


@pytest.mark.parametrize("count", [5, 20_000])
def test_a_pattern_holds_for_other_indices_whether_passed_or_captured(count):
    def energy(x, indices):
        return sum_over(lambda i: take(x, i) ** 2, indices)

    indices, x = np.zeros(count, int), np.ones(20)
    passed, captured = (
        jit(hessian(energy, sparse=True)),
        jit(hessian(lambda x: energy(x, indices), sparse=True)),
    )
    for indices[:] in 3, 7:
        for found in passed(x, indices), captured(x):
            assert found[indices[0], indices[0]] == found.sum() == 2 * count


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
