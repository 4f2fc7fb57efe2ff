"""Linear algebra, and the operations on arrays that it is built on."""

from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from agreement import assert_compiles, assert_same_slopes, assert_same_values, numbers

import autograd
from autograd import Value, custom_op, grad, gradcheck, hessian, jacobian, jit, vmap
from autograd.arrays import products
from autograd.arrays.array_op import ArrayOp
from autograd.engine.graph import now

MATRIX = np.array([[2.0, 0.3, -0.5], [0.4, 1.5, 0.2], [-0.1, 0.6, 1.8]])
B = np.array([[1.0, 2.0], [-3.0, 0.5], [0.25, 4.0]])
CASES = {
    "solve": lambda a: np.linalg.solve(a, [1.0, 2, 3]),
    "solve for the right side": lambda a: np.linalg.solve(MATRIX, a),
    "solve for both": lambda a: np.linalg.solve(a, a[:, :2] * B),
    "solve a stack": lambda a: np.linalg.solve(np.stack([a, a.T]), a[0] ** 2),
    "inv": np.linalg.inv,
    "det": np.linalg.det,
    "det of a stack": lambda a: np.linalg.det(np.stack([a, a * a])),
    "slogdet": lambda a: np.linalg.slogdet(-a).sign * np.linalg.slogdet(a)[1],
    "cholesky": np.linalg.cholesky,
    "upper cholesky of a stack": lambda a: np.linalg.cholesky(np.stack([a, a @ a.T]), upper=True),
    "powers of a stack": lambda a: sum(np.linalg.matrix_power(np.stack([a, a.T]), n) for n in (-3, 0, 2)),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_first_and_second_derivatives_are_right(name):
    f = CASES[name]
    assert_same_values(f, MATRIX)
    assert_same_slopes(f, MATRIX)
    gradcheck(f, MATRIX)
    assert_same_slopes(grad(lambda a: np.sum(np.sin(f(a)))), MATRIX)


def test_a_third_derivative():
    def f(t):
        return np.linalg.slogdet(np.linalg.cholesky(t * np.eye(2))).logabsdet

    assert grad(hessian(f))(2.0) == pytest.approx(2 / 2.0**3)


def test_solve_at_the_identity_and_at_a_singular_matrix():
    slopes = grad(lambda m: np.linalg.solve(m, [1.0, 1]).sum())
    assert slopes(np.eye(2)).tolist() == [[-1, -1], [-1, -1]]
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        slopes(np.ones((2, 2)))
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        slopes(np.ones((2, 3)))


def test_the_determinant_of_a_singular_matrix_has_a_gradient():
    np.testing.assert_allclose(grad(np.linalg.det)(np.array([[1.0, 2], [2, 4]])), [[4, -2], [-2, 1]])


@pytest.mark.parametrize("part", [np.tril, np.triu, np.asarray])
def test_a_large_triangle_is_solved_as_any_other_matrix(part):
    a = part(np.random.default_rng(0).normal(size=(70, 70))) + 20 * np.eye(70)
    found = grad(lambda b: np.linalg.solve(a, b).sum())(np.ones(70))
    np.testing.assert_allclose(found, np.linalg.solve(a.T, np.ones(70)), rtol=1e-12)
    np.testing.assert_allclose(
        numbers(np.linalg.solve(autograd.array(a), a[:, :40])), np.eye(70, 40), atol=1e-14
    )


def test_a_large_cholesky_factor_has_the_gradient_of_what_it_stands_for():
    a = np.cov(np.random.default_rng(0).normal(size=(75, 200)))
    found = grad(lambda a: (np.linalg.solve(np.linalg.cholesky(a), np.ones(75)) ** 2).sum())(a)
    x = np.linalg.solve(a, np.ones(75))
    np.testing.assert_allclose(found, np.diag(x * x) - 2 * np.tril(np.outer(x, x)), atol=1e-12)


def test_a_large_product_is_one_operation_with_the_same_derivatives(monkeypatch):
    def f(a):
        return np.sum(np.sin(np.stack([a, a.T]) @ (a @ B)))

    want = hessian(f)(MATRIX)
    monkeypatch.setattr(products, "LARGE", 0)
    assert (autograd.array(MATRIX) @ B)[0, 0].inputs[0].op == "matmul"
    np.testing.assert_allclose(hessian(f)(MATRIX), want, rtol=1e-11, atol=1e-12)


def test_each_backward_pass_starts_the_cotangents_afresh():
    a = autograd.array([[2.0, 0], [0, 4]])
    inverse = np.linalg.inv(a)
    inverse[0, 0].backward()
    inverse[1, 1].backward()
    assert [x.grad for x in a.flat] == [-1 / 4, 0, 0, -1 / 16]


def test_each_pass_through_a_stack_reaches_only_the_matrices_that_it_uses():
    a = autograd.array([[[2.0]], [[4.0]], [[5.0]]])
    first, second, third = np.linalg.inv(a).ravel()
    (first + 2 * third).backward()
    (third + second * third).backward()
    assert a.grad.ravel() == pytest.approx([-1 / 4, -1 / 80, -3.25 / 25])


def test_a_change_of_data_during_a_transform_is_an_error():
    w = Value(2)

    def f(x):
        y = np.linalg.det(autograd.array([[w, x], [x, 3]]))
        w.data = 5
        return y

    with pytest.raises(RuntimeError, match="changed after it was used"):
        grad(f)(1.0)


moments = custom_op(
    lambda x, k: (k * x.sum(), x * x), vjp=lambda g, y, x, k: (g[0] * k + 2 * g[1] * x, g[0] * x.sum())
)
exponential = custom_op(
    scipy.linalg.expm, vjp=lambda g, y, a: scipy.linalg.expm_frechet(a.T, g, compute_expm=False)
)


def test_a_custom_operation_takes_and_returns_several_arrays():
    def f(x):
        first, second = moments(x, x[0, 1])
        return first * second

    assert_same_slopes(f, MATRIX)
    assert_same_slopes(grad(lambda x: f(x).sum()), MATRIX)
    assert [type(y) for y in moments([1, 2], 3)] == [float, np.ndarray]


def test_a_vjp_that_takes_only_floats_gives_the_first_derivative_and_explains_the_second():
    assert_same_slopes(exponential, MATRIX)
    with pytest.raises(TypeError, match="second derivative of expm"):
        hessian(lambda a: exponential(a).sum())(MATRIX)


def test_the_users_functions_may_write_to_their_arguments():
    double = custom_op(lambda x: np.multiply(x, 2, out=x), vjp=lambda g, y, x: np.multiply(g, 2, out=g))
    assert numbers(jacobian(double)(np.ones(2))).tolist() == [[2, 0], [0, 2]]


@pytest.mark.parametrize(
    ("vjp", "message"), [(lambda g, y, x: g, r"shape \(2,\), got \(\)"), (lambda g, y, x: (x, x), "got 2")]
)
def test_a_gradient_of_the_wrong_form_is_refused(vjp, message):
    with pytest.raises(ValueError, match=message):
        grad(custom_op(np.sum, vjp=vjp))(np.ones(2))


SHIFTED = [MATRIX, MATRIX.T + 0.1, 1.5 * MATRIX]


def test_linear_algebra_compiles():
    assert_compiles(list(CASES.values()), SHIFTED)


def test_second_derivatives_of_linear_algebra_compile():
    assert_compiles([grad(lambda a: sum(np.sum(np.sin(f(a))) for f in CASES.values()))], SHIFTED)


def test_custom_operations_and_large_products_compile(monkeypatch):
    monkeypatch.setattr(products, "LARGE", 0)
    functions = [
        lambda a: moments(a, a[0, 1])[1],
        lambda a: exponential(np.linalg.inv(a)),
        lambda a: a @ a @ B,
    ]
    assert_compiles(functions, SHIFTED)


def test_compiled_solve_at_the_identity_and_at_a_singular_matrix():
    slopes = grad(lambda m: np.linalg.solve(m, [1.0, 1]).sum())
    for compiled in jit(slopes), lambda m: vmap(slopes)(np.stack([np.eye(2), m]))[1]:
        assert compiled(np.eye(2)).tolist() == [[-1, -1], [-1, -1]]
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            compiled(np.ones((2, 2)))


def test_steps_by_hand_pass_through_an_operation_on_arrays_whose_slopes_are_no_numbers():
    a = autograd.array([[2.0, 1], [0, 4]])
    result = np.linalg.inv(a)[0, 1]
    (hub,) = result.inputs
    assert np.isnan([*result.slopes, *hub.slopes]).all()
    hub.backward_step()  # nothing has arrived yet
    result.grad = 8
    result.backward_step()
    hub.backward_step()
    assert a.grad.tolist() == [[0.5, -1], [-0.125, 0.25]]
    hub.grad = 1
    with pytest.raises(ValueError, match="Set the grad of a result"):
        hub.backward_step()


def test_rows_go_to_lapack_together_and_one_that_it_cannot_take_spoils_no_other():
    def f(a):
        return np.linalg.inv(a).sum() if a[0, 0] > 0 else a.sum()

    rows = np.random.default_rng(0).random((37, 13, 13)) + np.eye(13)
    rows[5] = 0
    compiled = vmap(f)
    np.testing.assert_allclose(compiled(rows), list(map(f, rows)), rtol=1e-10)
    with mock.patch.object(ArrayOp, "flattened") as one_by_one:
        compiled(rows[6:])
    assert not one_by_one.called


def test_large_operations_make_no_node_for_each_number():
    distances = np.subtract.outer(*[np.linspace(0, 9, 300)] * 2) ** 2
    halved = custom_op(lambda x: x / 2, vjp=lambda g, y, x: g / 2)

    def evidence(p):
        factor = np.linalg.cholesky(halved(np.exp(-distances / p[0])) + p[1] * np.eye(300))
        return np.linalg.norm(np.linalg.solve(factor, np.ones(300))) + np.linalg.slogdet(factor).logabsdet

    p, start = np.array([2.0, 0.1]), now()
    found = jit(grad(evidence))(p)
    assert now() - start < 3000
    want = [(evidence(p + h) - evidence(p - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(found, want, rtol=1e-6)
