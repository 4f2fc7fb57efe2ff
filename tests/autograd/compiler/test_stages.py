"""Each stage of the compiler, alone."""

from collections import Counter
from itertools import chain

import numpy as np
import pytest

import nn
from autograd import Value, dot, grad, jit, scan, sum_over, total, value_and_grad, vmap
from autograd.compiler import Kernel, Program, capture, ir
from autograd.compiler.ir.expand import expanded
from autograd.compiler.ir.views import gather
from autograd.compiler.plan.steps import Fork, Fused, Multiply, Repeat, Tiles
from autograd.compiler.runtime import kernel, machine
from autograd.engine.graph import is_older


def lowered(f, width):
    captured, lowering = capture(lambda row, _: f(row), [1.0] * width, may_branch=False), ir.Lowering()
    lowering.start_from(captured.inputs, ir.Given(width))
    lowering.lower(captured.results, lambda x: is_older(x, captured.trace.start))
    return [lowering.vector(captured.results)]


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


def test_a_program_prints_and_computes_a_repeated_term_once():
    w = Value(3.0)
    program = expanded(lowered(lambda x: (x[0] * w).tanh() + x[0] * w / 2, 1), ())
    assert ir.listing(program).splitlines() == [
        "v0 = given",
        "v1 = given",
        "v2 = data",
        "v3 = mul v0 v1",
        "v4 = tanh v3",
        "v5 = div v3 v2",
        "v6 = add v4 v5",
    ]


def test_a_loop_is_one_body_and_what_does_not_vary_lies_outside_it():
    program = lowered(lambda x: scan(lambda s, _: (s * x[0].exp(), None), x[0], length=10**6)[0], 1)
    assert ir.listing(program).splitlines() == [
        "v0 = given",
        "  v1 = state v0 then v3",
        "v2 = exp v0",
        "  v3 = mul v1 v2",
        "v4 = final v1",
    ]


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
        nn.fit(model, X, X[:, 0], epochs=2)
    np.testing.assert_allclose(*([p.data for p in model.parameters()] for model in models), atol=1e-9)


@pytest.mark.parametrize("wrap", [lambda model: model, ByHand])
def test_a_layer_is_one_product_and_one_loop_however_it_is_written(wrap, planned):
    steps = planned(wrap(nn.MLP(30, [20, 10], "tanh", "tanh")).predict, np.ones((2, 30)))
    steps = [step for step in steps if isinstance(step, (Multiply, Fused))]
    assert [type(step) for step in steps] == [Multiply, Fused, Multiply, Fused]
    assert [(len(step.a.down), len(step.a.across)) for step in steps[::2]] == [(20, 30), (10, 20)]
    assert [len(step.members) for step in steps[1::2]] == [20, 10]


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


@pytest.mark.parametrize("seed", range(12))
def test_products_of_any_shape_and_layout(seed, processor):
    rng = np.random.default_rng(seed)
    m, n, k = rng.choice([1, 2, 3, 5, 8, 17, 40, 70], 3).tolist()
    a, b = rng.integers(-4, 5, (m, k)), rng.integers(-4, 5, (n, k))

    def laid_out(x):
        orders = np.arange(x.size).reshape(x.shape), np.arange(x.size).reshape(x.T.shape).T
        places = [*orders, rng.permutation(x.size).reshape(x.shape), 3 * orders[0]][rng.integers(4)]
        numbers = np.zeros(places.max() + 1)
        numbers[places] = x
        return gather(ir.Data(numbers), places)

    compiled = Kernel(
        Program([], [ir.Product(laid_out(a), laid_out(b), k)]), [np.float64, np.float32][seed % 2]
    )
    compiled.run(memory := compiled.memory())
    np.testing.assert_array_equal(memory.numbers[compiled.outputs[0] :][: m * n], (a @ b.T).ravel())


def test_other_numbers_need_no_new_machine_code(monkeypatch):
    made, generate = [], machine.generate
    monkeypatch.setattr(machine, "generate", lambda *args: made.append(1) or generate(*args))
    for k, table in (1.0, np.arange(4.0, 13)), (10.0, -np.arange(9.0)), (0.25, np.arange(9.0) ** 2):
        f = jit(lambda x, k=k, table=table: (k * x + 3) * total(x * table))
        assert f(2.0) == (2 * k + 3) * 2 * table.sum()
    assert len(made) == 1
    assert jit(lambda x: (x * 3 + 10.0) * total(x * table))(2.0) == 16 * 2 * table.sum()
