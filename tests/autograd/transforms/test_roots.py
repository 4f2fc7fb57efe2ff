"""`root` finds a root or says that it did not, and has that root's derivatives however it was found."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize
from scipy.special import lambertw

import nn
from autograd import Value, custom_op, grad, gradcheck, hessian, jacobian, jit, jvp, root, scan, vmap, where

ways = pytest.mark.parametrize("way", [lambda f: f, jit], ids=["eager", "jit"])
CUBE_ROOT_AT_8 = [2, 1 / 12, -1 / 144, 5 / 3456, -5 / 10368]  # and its derivatives


def cube_root(a, guess=1.0, solver=None):
    return root(lambda x: x**3 - a, guess, solver)


def bisection(f, guess):
    def halve(ends, _):
        middle = (ends[0] + ends[1]) / 2
        return where(f(middle) < 0, [middle, ends[1]], [ends[0], middle]), None

    return scan(halve, np.array([0.0, 7.0]), length=12)[0][0]


def crossing(p, solver=None):
    return root(lambda x: [x @ x - p[0], x[0] * x[1] - p[1]], [2.5, 0.5], solver)


@pytest.mark.parametrize(
    ("guess", "solver"),
    [
        (50, None),
        (2, None),
        (0, None),
        (1, bisection),
        (1, optimize.fsolve),
        (1, optimize.newton),
        (1, lambda f, guess: optimize.brentq(f, 0, 5)),
    ],
)
def test_every_order_is_right_however_the_root_was_found(guess, solver):
    def f(a):
        return cube_root(a, guess, solver)

    found = [each(8) for each in (f, grad(f), hessian(f), grad(hessian(f)), hessian(grad(grad(f))))]
    assert found == pytest.approx(CUBE_ROOT_AT_8, rel=1e-14)
    assert {type(x) for x in found} == {float}


@pytest.mark.parametrize("solver", [None, bisection])
def test_every_order_compiles(solver):
    def f(a):
        return cube_root(a, a, solver)  # the guess has no part in the derivative

    found = jit(lambda a: [each(a) for each in (f, grad(f), hessian(f), grad(hessian(f)))])(8.0)
    assert found == pytest.approx(CUBE_ROOT_AT_8[:4], rel=1e-14)


def test_backward_takes_one_more_order_than_the_transforms():
    a, b = Value(8), Value(8)
    cube_root(a).backward()
    jvp(cube_root, (b,), (1,))[1].backward()
    assert [a.grad, b.grad] == pytest.approx(CUBE_ROOT_AT_8[1:3])


def test_a_root_in_another_thread_has_every_order():
    with ThreadPoolExecutor(1) as pool:
        assert hessian(lambda a: pool.submit(cube_root, a).result())(8) == pytest.approx(CUBE_ROOT_AT_8[2])


def test_a_system_passes_gradcheck_to_second_order_and_compiles():
    p = np.array([5.0, 2.0])
    assert crossing(p) == pytest.approx([2, 1], rel=1e-15)
    gradcheck(lambda p: (crossing(p), jacobian(crossing)(p)), p)
    want = hessian(crossing)(p)
    assert hessian(lambda p: crossing(p, optimize.fsolve))(p) == pytest.approx(want)
    assert jit(hessian(crossing))(p) == pytest.approx(want)
    assert vmap(hessian(crossing))(np.array([p + 1, p]))[1] == pytest.approx(want)


@ways
@pytest.mark.parametrize("size", [2, 4])
def test_the_unknown_may_be_a_matrix(way, size):
    def trace_of_square_root(a):
        return np.trace(root(lambda x: x @ x - a, np.eye(size)))

    half = np.eye(size) + 0.1
    assert way(grad(trace_of_square_root))(half @ half) == pytest.approx(np.linalg.inv(half) / 2)


def test_a_million_rows_each_find_their_own():
    a = np.geomspace(1e-9, 1e9, 10**6)
    slopes = vmap(grad(lambda a: root(lambda w: np.log(w) + w - np.log(a), 1.0)))(a)
    w = lambertw(a[::999]).real
    np.testing.assert_allclose(slopes[::999], w / (1 + w) / a[::999], rtol=1e-12)


@ways
def test_implicit_steps_in_a_scan(way):
    def decayed(rate):
        return scan(lambda y, _: (root(lambda z: y - rate * z - z, y), None), 1.0, length=5)[0]

    assert type(way(decayed)(1.0)) is float
    assert way(hessian(decayed))(1.0) == pytest.approx(30 / 2**7)


@ways
def test_roots_nest(way):
    assert way(hessian(lambda a: root(lambda x: cube_root(x) - a, 5.0)))(2.0) == pytest.approx(12)


def test_a_model_with_a_root_trains():
    class Implicit(nn.Module):
        def __init__(self):
            self.w = Value(1.0)

        def forward(self, x):
            return cube_root(self.w * x[0])

    model, x = Implicit(), np.linspace(1, 2, 8)
    nn.fit(model, x, 2 * np.cbrt(x), optimizer=nn.SGD(model.parameters(), lr=10), epochs=100, batch_size=None)
    assert model.w.data == pytest.approx(8, rel=1e-5)


@pytest.mark.parametrize(
    ("residual", "guess", "want"),
    [
        (np.arctan, 30, 0),
        (lambda x: np.exp(x) - 2, -30, math.log(2)),
        (lambda x: np.log(x) + 20, 5, math.exp(-20)),
        (lambda x: np.sqrt(x) - 2, 0, 4),
        (lambda x: np.tan(x) - x, 1.5 * math.pi, 4.493409457909064),
        (lambda x: np.tanh(x - 1e9) - 0.5, 1e9 + 3, 1e9 + math.atanh(0.5)),
        (lambda x: np.exp(x / 1e-15) - 2, -1e-14, 1e-15 * math.log(2)),
        (lambda x: x * x, 1, 0),
        (lambda x: x**3 - 8, [0, 0], [2, 2]),
        (lambda x: [x[0] ** 2 - 4e38, x[1] ** 3 - 1e-45], [1e19, 1e-14], [2e19, 1e-15]),
        (lambda x: (10 * (x[1] - x[0] ** 2), 1 - x[0]), np.array([-12, 10], np.int8), [1, 1]),
    ],
)
def test_hard_starts_and_odd_units_converge(residual, guess, want):
    assert root(residual, guess) == pytest.approx(want, rel=1e-14, abs=1e-50)


def test_a_residual_that_rounds_gives_the_best_that_it_can():
    assert root(lambda x: np.exp(x) - 1 - 1e-12, 1) == pytest.approx(1e-12, abs=3e-16)


@ways
def test_a_double_root_has_a_value_but_no_derivative(way):
    def f(a):
        return root(lambda x: x * x - a, np.zeros(2))

    assert way(f)(0.0).tolist() == [0, 0]
    assert not np.isfinite(way(jacobian(f))(0.0)).any()


@pytest.mark.parametrize(
    "residual", [lambda x: x * x + 1, lambda x: np.exp(-x), lambda x: np.sin(x) - 2, lambda x: x * math.nan]
)
def test_no_root_is_an_error(residual):
    with pytest.raises(ValueError, match="root did not converge"):
        root(residual, 1.0)


def test_no_root_is_an_error_in_compiled_code_too():
    def f(a):
        return root(lambda x: x * x - a, 1.0)

    for compiled, good, bad in (jit(f), 4.0, -4.0), (vmap(f), [4.0] * 9, [4.0] * 8 + [-4.0]):
        assert np.all(compiled(good) == 2)
        with pytest.raises(ValueError, match="root did not converge"):
            compiled(bad)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: cube_root(8, 1, lambda f, guess: guess), ValueError, "solver did not converge"),
        (lambda: root(np.tan, 1, lambda f, _: optimize.brentq(f, 1, 2)), ValueError, "did not converge"),
        (lambda: cube_root(8, 1, optimize.root), TypeError, "must return x alone"),
        (lambda: root(lambda x: x.sum(), [1, 2]), ValueError, "each of the 2 unknowns, got 1"),
        (lambda: root(np.sin, np.ones(10**6)), ValueError, "vmap"),
        (lambda: root(np.sin, 1j), TypeError, "complex"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


@ways
def test_a_root_in_a_users_own_vjp_has_every_order(way):
    integral = custom_op(lambda a: 0.75 * a ** (4 / 3), vjp=lambda g, _, a: g * cube_root(a))
    assert way(grad(hessian(integral)))(8.0) == pytest.approx(CUBE_ROOT_AT_8[2])
