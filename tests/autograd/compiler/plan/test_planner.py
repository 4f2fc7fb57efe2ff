"""A layer gets the same few steps, however it is written."""

from collections import Counter
from itertools import chain

import numpy as np
import pytest

import nn
from autograd import Value, dot, grad, jit, sum_over, total, value_and_grad, vmap
from autograd.compiler.plan.steps import Fork, Fused, Multiply, Repeat, Tiles
from autograd.compiler.runtime import kernel


def everything_in(steps):
    for step in steps:
        yield step
        if isinstance(step, (Repeat, Tiles, Fork)):
            yield from everything_in(chain(*step.parts) if isinstance(step, Fork) else step.steps)


@pytest.fixture
def planned(monkeypatch):
    """Gives all the steps of the last program that a call compiles."""
    plans, plan = [], kernel.plan
    monkeypatch.setattr(kernel, "plan", lambda *args: plans.append(plan(*args)) or plans[-1])
    return lambda f, *args: (f(*args), list(everything_in(plans[-1].steps)))[1]


def kinds(steps):
    return Counter(type(step).__name__ for step in steps)


class ByHand(nn.Module):
    def __init__(self, model):
        self.layers = model.layers

    def forward(self, x):
        for layer in self.layers:
            x = [sum((w * xi for w, xi in zip(n.w, x, strict=True)), n.b).tanh() for n in layer.neurons]
        return x


def test_regrouping_a_sum_does_not_disturb_its_gradient():
    X = np.random.default_rng(0).normal(size=(6, 30))
    models = [nn.MLP(30, [20, 1], "tanh", "tanh", bias_init="normal", seed=0) for _ in range(2)]
    for model in models[0], ByHand(models[1]):
        nn.fit(model, X, np.tanh(X[:, 0]), epochs=2)
    np.testing.assert_allclose(*([p.data for p in model.parameters()] for model in models), atol=1e-9)


@pytest.mark.parametrize("wrap", [lambda model: model, ByHand])
def test_a_layer_is_one_product_and_one_loop_however_it_is_written(wrap, planned):
    steps = planned(wrap(nn.MLP(30, [20, 10], "tanh", "tanh")).predict, np.ones((2, 30)))
    steps = [step for step in steps if isinstance(step, (Multiply, Fused))]
    assert [type(step) for step in steps] == [Multiply, Fused, Multiply, Fused]
    assert [(len(step.a.down), len(step.a.across)) for step in steps[::2]] == [(20, 30), (10, 20)]
    assert [len(step.elements) for step in steps[1::2]] == [20, 10]


SPELLINGS = {
    "dot": lambda W, x: [dot(row, x) for row in W],
    "sum": lambda W, x: [sum(w * v for w, v in zip(row, x, strict=True)) for row in W],
    "@": lambda W, x: W @ x,
}


@pytest.mark.parametrize("transform", [vmap, jit])
@pytest.mark.parametrize("held", ["captured", "passed", "plain"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_layers_gradient_is_two_products_in_every_spelling(spelling, held, transform, planned):
    W, X = np.random.default_rng(0).normal(size=(12, 10)), np.ones((3, 10))
    own = np.vectorize(Value)(W) if held == "captured" else W
    f = grad(
        lambda x, given: total(z.tanh() for z in SPELLINGS[spelling](given if held == "passed" else own, x))
    )
    steps = planned(vmap(f, (0, None)), X, W) if transform is vmap else planned(jit(f), X[0], W)
    assert kinds(steps)["Multiply"] == 2
    assert sum(len(step.lines) for step in steps if isinstance(step, Fused)) < 40


def test_the_gradient_of_weights_is_a_product_under_jit_as_under_fit(planned):
    X = np.random.default_rng(0).normal(size=(500, 10))
    f = value_and_grad(lambda W: sum_over(lambda x: np.tanh(W @ x).sum(), X))
    found = kinds(planned(jit(f), np.ones((12, 10))))
    assert (found["Multiply"], found["Tiles"]) == (2, 1)  # and the value and its gradient share one pass


def test_a_convolution_is_one_product_each_way(planned):
    model = nn.Sequential(nn.Conv2d(2, 3, 3, padding=1, seed=0), "tanh", nn.Flatten())
    steps = planned(vmap(grad(lambda x: total(model(x)))), np.ones((2, 2, 6, 6)))
    assert kinds(steps)["Multiply"] == 2
    assert len(steps) < 15
