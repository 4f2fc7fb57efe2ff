"""A function that ignores the Values passed to it, and uses the originals, is refused."""

import numpy as np
import pytest

import nn
from autograd import Value, grad, hessian, jacobian, jit, value_and_grad, vmap, where

MODEL = nn.MLP(1, [2, 1], "tanh", seed=0)


def output():
    return np.sum(MODEL([2.0]))


@pytest.mark.parametrize("transform", [grad, value_and_grad, jacobian, hessian])
@pytest.mark.parametrize("f", [lambda ps: output(), lambda ps: output() + ps[0] ** 2], ids=["all", "some"])
def test_using_a_models_own_weights_is_an_error(transform, f):
    for call in (
        lambda: transform(f)(MODEL.parameters()),
        lambda: jit(transform(f))(MODEL.parameters()),
        lambda: jit(lambda x: transform(f)(MODEL.parameters()))(1.0),
    ):
        with pytest.raises(ValueError, match=r"uses the originals.*backward\(\)"):
            call()


def test_so_is_a_result_computed_before_the_call():
    loss = output() ** 2
    with pytest.raises(ValueError, match="uses the originals"):
        grad(lambda ps: loss)(MODEL.parameters())


@pytest.mark.parametrize("wrap", [lambda f: f, jit])
def test_true_zeros_and_captured_constants_are_no_error(wrap):
    w, v = Value(3), Value(2)

    def f(x):
        return [
            grad(lambda y: w * y)(w),
            grad(grad(lambda y: w * w * y))(w),
            grad(lambda ys: ys[0] * ys[0])([v, w])[1],
            grad(lambda a, b: b * b)(w, w),
            grad(lambda y: w.detach() * x)(w),
            grad(lambda y: where(w > 0, x, 1.0))(w),
            grad(lambda a: a * grad(lambda b: a)(a))(w),
            grad(lambda y: x * x)(x),
        ]

    assert list(wrap(f)(1.0)) == [3, 0, 0, 0, 0, 0, 0, 0]


def test_an_argument_that_rows_share_is_no_original():
    assert vmap(lambda x, k: grad(lambda y: k * x)(k), (0, None))([1.0, 2.0], 3.0).tolist() == [0, 0]
