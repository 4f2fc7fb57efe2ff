"""`eigh`, `svd`, `qr`, `pinv` and `lstsq`."""

import numpy as np
import pytest
from agreement import assert_compiles, assert_same_slopes, assert_same_values, numbers
from numpy.linalg import eigh, eigvalsh, lstsq, norm, pinv, qr, svd

import autograd
from autograd import grad, gradcheck, hessian, jacobian, jit, scan, vmap

POINTS = np.random.default_rng(0).normal(size=(2, 3, 2))
either = pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "compiled"])


def flat(parts):
    return np.concatenate([np.ravel(part) for part in parts])


def square(a):
    return np.concatenate([a, np.cos(a[:, :1] + a[::-1, 1:])], axis=1)


def taller(a):
    return np.concatenate([a, a[:2] ** 2])


def rank_one(a):
    return np.outer(a[:, 0], a[:2, 1])


CASES = {
    "eigh": lambda a: flat(eigh(square(a))),
    "eigvalsh of the upper triangles of a stack": lambda a: eigvalsh(np.stack([a[:2], a[1:]]), "U"),
    "svd": lambda a: flat(svd(square(a))),
    "svd with one further vector": lambda a: flat(svd(a.T)),
    "thin svd of a stack": lambda a: flat(svd(np.stack([taller(a), np.sin(taller(a))]), full_matrices=False)),
    "svd whose further vectors go unused": lambda a: svd(taller(a)).U[:, :2],
    "hermitian svd": lambda a: flat(svd(a[:2], hermitian=True)),
    "matrix norms": lambda a: flat([norm(a, 2), norm(a, -2, keepdims=True), norm(a[None], "nuc", (2, 1))]),
    "qr of a stack": lambda a: flat(qr(np.stack([a, a * a]))),
    "wide and complete qr": lambda a: flat([*qr(a.T), *qr(a, "complete"), qr(taller(a), "r")]),
    "pinv": lambda a: flat([pinv(a), pinv(np.stack([a.T, a.T**2]), rtol=None), pinv(a[:2], hermitian=True)]),
    "pinv of low rank": lambda a: pinv(rank_one(a), 1e-10),
    "lstsq": lambda a: flat(lstsq(a, np.cos(a[:, 0]))),
    "wide lstsq": lambda a: flat(lstsq(a.T, a[:2] ** 2)),
    "lstsq of low rank": lambda a: flat(lstsq(rank_one(a), a, rcond=1e-10)[:3]),
    "lstsq with a plain matrix": lambda a: flat(lstsq(np.vander([1, 2, 4], 2), a)),
}


def slopes_of(f):
    return grad(lambda a: np.sum(np.sin(f(a))))


@pytest.mark.parametrize("name", CASES)
def test_values_and_first_and_second_derivatives_are_right(name):
    f, a = CASES[name], POINTS[0]
    assert_same_values(f, a)
    assert_same_slopes(f, a)
    assert_same_slopes(slopes_of(f), a)
    gradcheck(slopes_of(f), a)


def test_values_and_first_and_second_derivatives_compile():
    assert_compiles(list(CASES.values()), POINTS)
    assert_compiles([slopes_of(CASES[name]) for name in ("eigh", "svd", "qr of a stack", "lstsq")], POINTS)


def turned(*values):
    """A symmetric matrix with these eigenvalues, to within rounding."""
    q = qr(np.random.default_rng(0).normal(size=(len(values), len(values)))).Q
    return q * values @ q.T


def function_of(f, a):
    values, vectors = eigh(a)
    return vectors * f(values) @ vectors.T


@either
def test_a_function_of_all_the_values_has_a_gradient_where_they_repeat(wrap):
    by_eigenvalues = wrap(grad(lambda a: (eigvalsh(a + a.T) ** 2).sum()))
    by_singular_values = wrap(grad(lambda a: (svd(a).S ** 2).sum()))
    for a in np.eye(3), turned(2, 2, 5), np.zeros((3, 3)):
        np.testing.assert_allclose(by_eigenvalues(a), 8 * a, atol=1e-13)
        np.testing.assert_allclose(by_singular_values(a), 2 * a, atol=1e-13)


@either
@pytest.mark.parametrize("values", [eigvalsh, np.linalg.svdvals])
def test_of_three_equal_values_the_outer_have_a_slope_and_the_middle_is_refused(values, wrap):
    assert wrap(grad(lambda t: values(t * turned(2, 2, 2))[0]))(1.0) == pytest.approx(2)
    with pytest.raises(ValueError, match="no known derivative at a repeated"):
        wrap(grad(lambda t: values(np.eye(3) + t * turned(-1, 0, 1))[1]))(0.0)


@pytest.mark.parametrize("f", [lambda a: eigh(a).eigenvectors[:, 2] ** 2, lambda a: svd(a).Vh[0] ** 2])
def test_the_vector_of_a_distinct_value_has_a_gradient_beside_repeated_ones(f):
    assert_same_slopes(f, turned(2, 2, 5))
    assert_compiles([f], [turned(2, 2, 5), np.diag([0.0, 0, 1])])


def test_the_null_vector_of_a_tall_matrix_has_a_gradient():
    assert_same_slopes(lambda a: svd(a).Vh[-1] ** 2, taller(POINTS[0])[:, [0, 0]])


@either
@pytest.mark.parametrize(
    "derivative",
    [
        grad(lambda a: function_of(np.sqrt, a)[0, 1]),
        grad(lambda a: function_of(lambda x: x - 1, a)[0, 1]),  # at the identity, all that arrives is 0
        hessian(lambda a: ((eigvalsh(a) - 1) ** 2).sum()),
        grad(lambda a: (svd(a).U @ svd(a).Vh)[0, 1]),
        hessian(lambda a: ((np.linalg.svdvals(a) - 1) ** 2).sum()),
    ],
)
def test_a_derivative_through_the_vectors_of_a_repeated_value_is_refused(wrap, derivative):
    derivative = wrap(derivative)
    assert np.isfinite(derivative(turned(1, 2))).all()
    for a in np.eye(2), turned(3, 3 + 1e-12):
        with pytest.raises(ValueError, match="vectors of a repeated"):
            derivative(a)


@either
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: svd(taller(a)).U, "vectors of a repeated"),
        (lambda a: qr(taller(a), "complete").Q, "mode='complete' adds"),
        (lambda a: qr(a[:, [0, 0]]).Q, "depend on earlier ones"),
        (lambda a: pinv(a, 0.99), "not negligible"),
        (lambda a: lstsq(a, np.ones(3), 0.99)[0], "not negligible"),
    ],
)
def test_what_has_no_derivative_here_has_a_value_and_a_refusal(wrap, f, message):
    np.testing.assert_allclose(numbers(wrap(f)(autograd.array(POINTS[0]))), f(POINTS[0]), atol=1e-14)
    with pytest.raises(ValueError, match=message):
        wrap(jacobian(f))(POINTS[0])


def test_lstsq_has_numpys_rank_and_residuals_on_each_call_and_in_a_loop():
    def described(a):
        x, residuals, rank, _ = lstsq(a, np.ones(3))
        return x, residuals.sum() + 10 * len(residuals) + 100 * rank

    stack = np.stack([POINTS[0], np.ones((3, 2)), POINTS[1]])
    compiled, in_a_loop = jit(described), jit(lambda rows: scan(lambda _, a: (_, described(a)), 0.0, rows)[1])
    for rows in stack[::2], stack[:2]:
        want = flat(map(np.array, zip(*map(described, rows), strict=True)))
        np.testing.assert_allclose(flat(map(np.array, zip(*map(compiled, rows), strict=True))), want)
        np.testing.assert_allclose(flat(vmap(described)(rows)), want)
        np.testing.assert_allclose(flat(in_a_loop(rows)), want)
