"""Linear algebra on small matrices is machine code throughout, and has LAPACK's answers and errors."""

from unittest import mock

import numpy as np
import pytest
from agreement import numbers
from stress import STRESS

import autograd
from autograd import grad, hessian, jit, scan, value_and_grad, vmap
from autograd.arrays import products
from autograd.arrays.array_op import ArrayOp
from autograd.engine.graph import now

NAN = np.nan


def without_python(compiled, *arguments):
    """What a compiled function gives once it is built, if it neither calls back nor runs eagerly."""
    compiled(*arguments)
    with mock.patch.multiple(ArrayOp, flattened=mock.DEFAULT, evaluate_rows=mock.DEFAULT) as calls:
        found = compiled(*arguments)
    assert not any(call.called for call in calls.values())
    return found


def everything(a):
    b = np.cos(np.arange(2.0 * a.shape[-1])).reshape(-1, 2)
    factor = np.linalg.cholesky(a @ a.mT + np.eye(a.shape[-1]))
    parts = np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), *np.linalg.slogdet(a), factor
    return np.concatenate([np.ravel(part) for part in parts])


def weighted(a):
    found = everything(a)
    return found @ np.cos(np.arange(len(found)))


@pytest.mark.parametrize("size", range(1, min(4 + STRESS, 13)))
def test_random_matrices_that_need_pivoting_get_numpys_values_and_eager_gradients(size):
    rng = np.random.default_rng(size)
    matrices = rng.normal(size=(40, size, size))
    for k in range(0, 40, 2):  # a large entry in each row, anywhere, among zeros
        matrices[k] = (rng.random((size, size)) < 0.4) * matrices[k] + 3 * rng.permutation(np.eye(size))
    values, slopes = without_python(vmap(lambda a: (everything(a), grad(weighted)(a))), matrices)
    np.testing.assert_allclose(values, [everything(a) for a in matrices], rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(slopes[:8], [grad(weighted)(a) for a in matrices[:8]], rtol=1e-9, atol=1e-11)


def test_a_stack_is_written_out_once_for_all_its_matrices():
    stack = np.random.default_rng(0).normal(size=(5, 2, 3, 3))
    found = without_python(jit(value_and_grad(weighted)), stack)
    assert found[0] == pytest.approx(weighted(stack), rel=1e-11)
    np.testing.assert_allclose(found[1], grad(weighted)(stack), rtol=1e-9)


def test_a_kalman_filter_calls_no_python():
    rng = np.random.default_rng(0)
    H, rows = rng.normal(size=(3, 3)), rng.normal(size=(6, 3))

    def likelihood(p):
        def step(state, y):
            x, P = p[0] * state[0], p[0] ** 2 * state[1] + np.eye(3)
            S, surprise = H @ P @ H.T + p[1] * np.eye(3), y - H @ x
            K = np.linalg.solve(S, H @ P).T
            cost = surprise @ np.linalg.solve(S, surprise) + np.linalg.slogdet(S).logabsdet
            return (x + K @ surprise, P - K @ S @ K.T), cost

        return scan(step, (np.zeros(3), np.eye(3)), rows)[1].sum()

    p = np.array([0.9, 0.5])
    np.testing.assert_allclose(without_python(jit(grad(likelihood)), p), grad(likelihood)(p), rtol=1e-11)


def outcome(f, a):
    try:
        return np.array(f(np.array(a, float))).ravel()
    except np.linalg.LinAlgError as error:
        return str(error)


SINGULAR = [
    np.zeros((3, 3)),
    np.ones((3, 3)),
    np.arange(1.0, 10).reshape(3, 3),
    np.arange(1.0, 10).reshape(3, 3) / 10,
    [[2, 1, 3], [1, 3, 4], [3, 4, 7]],
]
EXTREME = [
    -np.eye(3),
    [[1e-20, 1, 0], [1, 1, 0], [0, 0, 1]],
    np.diag([1e200, 1e200, 1e-200]),
    np.diag([1e-200, 1e-200, 1e200]),
    np.diag([1, np.inf, 1]),
    [[1, 0, 0], [NAN, 1, 0], [0, 0, 1]],
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("f", [np.linalg.inv, np.linalg.cholesky, np.linalg.det, np.linalg.slogdet])
def test_singular_and_extreme_matrices_have_numpys_outcome(f):
    compiled = jit(lambda a: f(a))
    for k, a in enumerate(SINGULAR + EXTREME):
        found, want = outcome(compiled, a), outcome(f, a)
        if isinstance(want, str):
            assert found == want
        elif f is np.linalg.det and k < len(SINGULAR):  # 0, or what rounding has left
            assert found == pytest.approx(want, abs=1e-14)
        else:
            np.testing.assert_allclose(found, want, rtol=1e-12)


def test_a_first_matrix_that_is_singular_to_fourteen_digits_gets_numpys_answer_in_a_loop_too():
    def f(a):
        return np.linalg.inv(a)[0, 0]

    rows = np.array([[[1, 1], [1, 1 + 1e-14]], [[2, 0], [0, 1]]])
    for compiled in vmap(f), jit(lambda rows: scan(lambda _, a: (_, f(a)), 0.0, rows)[1]):
        assert compiled(rows).tolist() == list(map(f, rows))


def exact_hessian(a):
    """The determinant is linear in each entry, so differences of any length are exact."""
    steps = np.eye(a.size).reshape(-1, *a.shape)
    det = np.linalg.det
    table = det(a + steps[:, None] + steps) - det(a + steps)[:, None] - det(a + steps) + det(a)
    return table.reshape(a.shape * 2)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_the_determinants_hessian_is_right_at_every_rank(size):
    rng = np.random.default_rng(0)
    matrices = [rng.normal(size=(size, rank)) @ rng.normal(size=(rank, size)) for rank in range(size + 1)]
    matrices += [np.arange(1.0, 1 + size**2).reshape(size, size) / 10, np.ones((size, size))]
    second, want = hessian(np.linalg.det), list(map(exact_hessian, matrices))
    np.testing.assert_allclose(list(map(second, matrices)), want, atol=1e-12)
    np.testing.assert_allclose(without_python(vmap(second), np.array(matrices)), want, atol=1e-12)


def test_a_large_singular_determinant_has_a_hessian_and_a_small_one_a_third_derivative():
    a = np.diag([0.0, 0, *[2] * 14])
    assert jit(hessian(lambda t: np.linalg.det(a + t * np.eye(16))))(0.0) == pytest.approx(2 * 2**14)
    third = grad(hessian(lambda t: np.linalg.det(t * np.eye(3))))
    assert (third(0.0), jit(third)(0.0)) == pytest.approx((6, 6))


either = pytest.mark.parametrize(
    "gradient",
    [grad, lambda f: jit(grad(f)), lambda f: lambda x: numbers(grad(f)(autograd.array(x)))],
    ids=["eager", "compiled", "as a graph"],
)


def test_a_masked_row_of_a_large_product_may_hold_nan():
    a, ok = np.ones((80, 80)), np.arange(80)[:, None] != 3
    a[3, 5] = NAN
    assert (grad(lambda b: np.where(ok, a @ b, 0.0).sum())(np.ones((80, 80))) == 79).all()


@either
def test_a_masked_row_and_column_of_a_product_may_hold_nan_however_it_is_run(gradient, monkeypatch):
    monkeypatch.setattr(products, "LARGE", 500)
    data, ok = np.ones((2, 12, 12)), np.ones((12, 12), bool)
    data[0, 3, 5], data[1, 2, 7], ok[3], ok[:, 7] = NAN, np.inf, False, False
    found = gradient(lambda w: np.where(ok, (w[0] * data[0]) @ (w[1] * data[1]), 0.0).sum())(np.ones(2))
    assert found.tolist() == [11 * 11 * 12] * 2


@either
def test_a_masked_row_of_a_product_may_have_infinite_slopes_behind_it(gradient, monkeypatch):
    monkeypatch.setattr(products, "LARGE", 500)
    ok = np.arange(12)[:, None] != 3
    found = gradient(lambda x: np.where(ok, (2 * np.sqrt(x) + 1) @ np.ones((12, 12)), 0.0).sum())
    assert (found(ok * np.ones(12)) == 12 * ok).all()


def test_a_large_product_that_is_nan_throughout_is_still_one_operation():
    a, start = autograd.array(np.full((80, 80), NAN)), now()
    assert np.isnan((a @ a).data).all()
    assert now() - start < 80 * 80 + 10


@either
@pytest.mark.parametrize(
    "f",
    [
        np.linalg.det,
        lambda a: np.linalg.slogdet(a)[1],
        lambda a: np.linalg.inv(a)[..., 0, 0],
        lambda a: np.linalg.solve(a, [1.0, 2])[..., 0],
        lambda a: np.linalg.cholesky(a)[..., 1, 1],
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_masked_matrix_of_a_stack_may_hold_nan_or_have_infinite_slopes(gradient, f):
    stack = np.array([[[4, 1], [1, 9]], [[-1, 1], [1, 4]], [[4, 0], [0, 9]]], float)
    found = gradient(lambda x: np.where([True, False, False], f(np.sqrt(x)), 0.0).sum())(stack)
    np.testing.assert_allclose(found[0], grad(lambda x: f(np.sqrt(x)))(stack[0]), rtol=1e-13)
    assert not found[1:].any()


@either
def test_a_masked_right_side_or_the_triangle_that_is_not_read_may_hold_nan(gradient):
    sides, holed = np.array([[1, NAN], [3, 1]]), np.array([[1, NAN], [0, 1]])

    def f(w):
        x = np.linalg.solve(w[0] * np.eye(2), sides)
        return np.where([True, False], x, 0.0).sum() + np.linalg.cholesky(w[1] * holed).sum()

    np.testing.assert_allclose(gradient(f)(np.array([2.0, 4])), [-1, 0.5])
