"""`jvp` and `vjp` are products with what `jacobian` gives, wherever they are called."""

import math

import numpy as np
import pytest

import nn
from autograd import Value, custom_op, grad, gradcheck, jacobian, jit, jvp, scan, vjp, vmap

X, V, C = np.array([0.5, -1.0, 2.0]), np.array([1.0, 2.0, -0.5]), np.array([3.0, -1.0])
A = np.array([[1.0, 2.0, 0.0], [0.5, 0.0, -1.0]])
ways = pytest.mark.parametrize("way", [lambda f: f, jit], ids=["eager", "jit"])


def f(x):
    return np.tanh(A @ x) * x[0] + np.linalg.solve(np.eye(2) * x[2] + 0.5, x[:2])


def looped(x):
    return scan(lambda s, v: (np.sin(s * v + x[:2]), None), x[1:], x)[0]


@ways
@pytest.mark.parametrize("f", [f, looped])
def test_products_are_those_of_the_jacobian(way, f):
    def both(x, v, c):
        value, pull_back = vjp(f, x)
        return *jvp(f, (x,), (v,)), value, *pull_back(c), *pull_back(2 * c)

    slopes = jacobian(f)(X)
    want = f(X), slopes @ V, f(X), C @ slopes, 2 * C @ slopes
    for found, expected in zip(way(both)(X, V, C), want, strict=True):
        assert found.dtype == float
        assert found == pytest.approx(expected, rel=1e-12)


@ways
def test_a_cotangent_made_from_the_result_is_held_fixed_but_keeps_its_own_derivative(way):
    def by_vjp(x):
        value, pull_back = vjp(f, x)
        return pull_back(value)[0]

    by_grad = grad(lambda x: (f(x) ** 2).sum() / 2)
    assert way(by_vjp)(X) == pytest.approx(by_grad(X), rel=1e-12)
    assert way(jacobian(by_vjp))(X) == pytest.approx(jacobian(by_grad)(X), rel=1e-12)


@ways
def test_a_pullback_maps_over_cotangents(way):
    assert way(lambda x: vmap(vjp(f, x)[1])(np.eye(2))[0])(X) == pytest.approx(jacobian(f)(X), rel=1e-12)


def test_products_have_derivatives_and_map_over_rows():
    gradcheck(lambda x, v: jvp(f, [x], [v]), X, V)
    gradcheck(lambda x, c: vjp(f, x)[1](c), X, C)
    rows = np.array([X, 2 * X])
    assert vmap(lambda x: jvp(f, (x,), (x,))[1])(rows) == pytest.approx(
        np.array([jacobian(f)(x) @ x for x in rows])
    )


@ways
@pytest.mark.parametrize("size", [20, 70])
def test_many_results_through_an_operation_on_arrays_take_no_sweep_each(way, size):
    calls, x = [], np.linspace(1, 2, size)

    def flipped_back(g, *_):
        calls.append(1)
        return g[::-1]

    flip = custom_op(lambda x: x[::-1], vjp=flipped_back)

    def speeds(x):
        return jvp(lambda x: {"flipped": flip(x**3), "first": x[0], "fixed": 1.0}, (x,), (x,))[1]

    found = way(speeds)(x)
    assert found["flipped"].dtype == float
    assert (found["flipped"], found["first"], found["fixed"]) == (pytest.approx(3 * x[::-1] ** 3), 1, 0)
    assert len(calls) < 5
    assert way(grad(lambda x: speeds(x)["flipped"].sum()))(x) == pytest.approx(9 * x**2)


def test_nests_keep_their_structure_and_dicts_go_by_key():
    def g(p, k):
        return {"sum": p["a"] + k * p["b"][1], "product": p["a"] * p["b"][0]}

    point = {"a": 2, "b": [3, 4]}
    assert jvp(g, (point, 5), ({"b": np.array([1, 0]), "a": 0}, 1))[1] == {"sum": 4, "product": 2}
    by_point, by_k = vjp(g, point, 5)[1]({"product": 1, "sum": 0})
    assert (by_point["a"], by_point["b"].tolist(), by_k) == (3, [2, 0], 0)


def test_f_runs_once_and_a_derivative_for_floats_will_do():
    calls, sine = [], custom_op(math.sin, math.cos)

    def g(x):
        calls.append(x)
        return sine(x)

    pull_back = vjp(g, 0.0)[1]
    assert (pull_back(1), pull_back(2), jvp(g, (0.0,), (3,)), len(calls)) == ((1,), (2,), (0, 3), 2)


def test_a_captured_value_keeps_its_graph():
    w = Value(2)
    (jvp(lambda x: w * x * x, (3,), (1,))[1] + vjp(lambda x: w * x, 1)[1](10)[0]).backward()
    assert w.grad == 16


def test_mistakes_are_named():
    model = nn.MLP(1, [2, 1], "tanh", seed=0)
    weights = model.parameters()
    with pytest.raises(TypeError, match="as tuples"):
        jvp(f, X, V)
    with pytest.raises(ValueError, match=r"shape \(3,\).*shape \(2,\)"):
        jvp(f, (X,), (C,))
    with pytest.raises(ValueError, match="finite"):
        jvp(abs, (1.0,), (math.inf,))
    with pytest.raises(ValueError, match="cotangent"):
        vjp(f, X)[1](V)
    with pytest.raises(ValueError, match="uses the originals"):
        jvp(lambda _: model([2.0]), (weights,), (np.ones(len(weights)),))
