"""`grad`, `value_and_grad`, `jacobian` and `hessian`: shapes, nesting, and when they give Values."""

import math
from collections import namedtuple

import numpy as np
import pytest

import nn
from autograd import Value, grad, hessian, jacobian, jit, value_and_grad, vmap


def test_numbers_in_give_floats_out():
    found = value_and_grad(lambda x: Value(2) * x * x)(3)
    assert (found, list(map(type, found))) == ((18, 12), [float, float])


def test_a_result_that_ignores_the_variable_has_gradient_zero():
    assert grad(lambda x: 3)(1.0) == 0
    assert hessian(lambda v: v[0])([1, 2]).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("outer", [(), (1,), (4,), (2, 2)])
@pytest.mark.parametrize("inner", [(), (1,), (3,), (2, 3)])
def test_a_jacobian_has_the_results_axes_and_then_the_arguments(outer, inner):
    weights = np.random.default_rng(0).normal(size=outer + inner)
    found = jacobian(lambda x: np.tensordot(weights, x, len(inner)))(np.ones(inner))
    assert np.shape(found) == outer + inner
    assert np.array_equal(found, weights)


def test_a_hessian_has_the_arguments_axes_twice():
    found = hessian(lambda x: (x**3).sum())(np.arange(6).reshape(2, 3))
    assert found.dtype == float
    assert np.array_equal(found, np.diag(6.0 * np.arange(6)).reshape(2, 3, 2, 3))


def test_dicts_and_named_tuples_keep_their_structure():
    Point = namedtuple("Point", "x y")
    found = grad(lambda p: p["at"].x * p["w"][1])({"at": Point(2, 3), "w": [4, 5]})
    assert (found["at"].x, found["at"].y, found["w"].tolist()) == (5, 0, [0, 2])


def test_argnums_choose_the_variables_and_their_order():
    def f(a, b, c):
        return a * b**2 * c**3

    assert (grad(f, 1)(1, 2, 3), grad(f, -1)(1, 2, 1), grad(f, (2, 0))(1, 2, 1)) == (108, 12, (12, 4))
    assert hessian(f, (0, 1))(1, 2, 1) == ((0, 4), (4, 2))


def test_an_array_arrives_as_values_and_other_arguments_untouched():
    def f(x, data, *, scale):
        assert (isinstance(x, np.ndarray), type(x[0]), data is array, scale) == (True, Value, True, "twice")
        x *= 2
        return x @ data

    array = np.array([1.0, 2.0])
    assert grad(f)(array, array, scale="twice").tolist() == [2, 4]
    assert array.tolist() == [1, 2]


def test_grad_nests_to_any_order():
    f = Value.sin
    for _ in range(7):
        f = grad(f)
    assert f(0.5) == -math.cos(0.5)


def test_nested_transforms_keep_their_variables_apart():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6


def test_a_captured_value_is_a_constant_even_when_it_is_the_argument():
    x = Value(3)
    found = grad(lambda y: x * y)(x)
    assert (type(found), found.data) == (Value, 3)
    assert grad(lambda a, b: a * b * b, (0, 1))(x, x) == (9, 18)


def test_a_gradient_stays_put_when_a_weight_is_updated():
    w = Value(2)
    slope = grad(lambda x: w * x)(1.0)
    w.data = 5
    slope.backward()
    assert (slope.data, w.grad) == (2, 1)


def test_a_loss_can_hold_a_derivative():
    w = Value(2)
    (grad(lambda x: w * x * x)(0.5) ** 2).backward()
    assert w.grad == 4


def test_the_value_keeps_its_graph_too():
    w = Value(2)
    value, slope = value_and_grad(lambda x: w * w)(1.0)
    (value + slope).backward()
    assert (type(slope), w.grad) == (Value, 4)


@pytest.mark.parametrize("way", [lambda f: f, jit])
def test_aux_passes_through_as_numbers_and_is_not_differentiated(way):
    def f(x):
        return x @ x, {"twice": 2 * x, "first": x[0], "name": "fit", "large": x[1] > 1}

    x = np.array([1.0, 2.0])
    (value, aux), slopes = way(value_and_grad(f, has_aux=True))(x)
    assert (value, slopes.tolist(), aux["twice"].dtype, type(aux["first"])) == (5, [2, 4], float, float)
    assert {**aux, "twice": aux["twice"].tolist()} == {
        "twice": [2, 4],
        "first": 1,
        "name": "fit",
        "large": True,
    }
    assert way(grad(lambda x: (x * x, None), has_aux=True))(3.0) == (6, None)
    assert vmap(grad(lambda x: (x * x, -x), has_aux=True))(x)[1].tolist() == [-1, -2]


def test_aux_keeps_its_graph_for_an_outer_transform():
    assert grad(lambda a: grad(lambda x: (x * x, a * x), has_aux=True)(3.0)[1])(1.0) == 3


def test_transforms_change_nobodys_grad():
    w, made = Value(2), []
    h = w * w
    w.grad, h.grad = 7.0, 8.0

    def f(x):
        made.append(Value(3))
        return made[-1] * x * x

    for transform in grad, value_and_grad, jacobian, hessian:
        transform(f)(1.0)
        transform(lambda x: f(x) * h)(w)
    assert (w.grad, h.grad, {x.grad for x in made}) == (7, 8, {0})


@pytest.mark.parametrize("kind", [float, Value])
def test_an_infinite_row_does_not_spoil_the_next(kind):
    assert jacobian(lambda v: [v[0].sqrt(), v[1]])([kind(0), kind(1)]).tolist() == [[math.inf, 0], [0, 1]]


def test_no_walk_recurses():
    def f(x):
        return sum([x] * 5000) ** 2

    assert hessian(f)(1.0) == 2 * 5000**2


def test_data_that_changes_during_the_call_is_an_error():
    w = Value(2)

    def f(x):
        y = w * x
        w.data = 5
        return y

    with pytest.raises(RuntimeError, match="changed after it was used"):
        grad(f)(1.0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: grad(3), TypeError, "expected a function"),
        (lambda: grad(lambda x: [x, x])(1), TypeError, "Use jacobian"),
        (lambda: jacobian(lambda x: None)(1), TypeError, "must return numbers"),
        (lambda: grad(abs, has_aux=True)(1), TypeError, "must return a pair"),
        (lambda: grad(abs)("1"), TypeError, "argument 0 must hold only numbers"),
        (lambda: grad(abs, 1)(1), ValueError, "argnums is 1"),
        (lambda: grad(abs, (0, -1))(1), ValueError, "twice"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_penalty_on_the_argument_does_not_hide_a_model_that_uses_its_own_weights():
    model = nn.MLP(1, [2, 1], "tanh", seed=0)
    with pytest.raises(ValueError, match=r"loss\.backward"):
        grad(lambda ps: model([2.0]) + sum(p * p for p in ps))(model.parameters())
