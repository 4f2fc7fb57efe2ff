"""Modules and losses that users write: they compile, or run eagerly and say why."""

import math
import random

import numpy as np
import pytest

import nn
from autograd import Value, custom_op, dot, grad, maximum, total, where

RNG = np.random.default_rng(0)
X = RNG.normal(size=(11, 2))
Y = X[:, 0] * X[:, 1]

cube = custom_op(lambda x: x**3, lambda x: 3 * x * x)


class Own(nn.Module):
    def __init__(self, function):
        rng = np.random.default_rng(0)
        self.function, self.calls, self.rng = function, 0, np.random.default_rng(1)
        self.net, self.square = nn.MLP(2, [3, 1], "tanh", seed=rng), nn.Layer(2, 2, "tanh", seed=rng)
        self.w, self.s = [[Value(w) for w in row] for row in rng.normal(size=(3, 2))], Value(0.7)

    def forward(self, x):
        return self.function(self, x)


def tied(m, x):
    code = [dot(row, x).tanh() for row in m.w]
    return total(dot(column, code) for column in zip(*m.w, strict=True))


def plain(m, x):
    return m.net(x)


def weights(model):
    return [weight.data for weight in model.parameters()]


def train(function, loss=lambda m: nn.mse, params=Own.parameters, **options):
    model = Own(function)
    optimizer = nn.SGD(params(model), 0.02, momentum=0.5, weight_decay=0.01)
    options = {"epochs": 2, "batch_size": 4, "seed": 0} | options
    history = nn.fit(model, X, Y, loss=loss(model), optimizer=optimizer, **options)
    return weights(model) + history.loss


COMPILABLE = {
    "builtin sum": {
        "function": lambda m, x: sum(sum(w * v for w, v in zip(r, x, strict=True)).tanh() for r in m.w)
    },
    "numpy": {"function": lambda m, x: np.tanh(np.array(m.w) @ np.array(x)).mean()},
    "shared layer": {"function": lambda m, x: m.net(m.square(m.square(x)))},
    "tied weights": {"function": tied},
    "weight with itself": {"function": lambda m, x: dot(m.w[0], m.w[0]) * x[0] + dot(m.w[0], x)},
    "one weight twice": {"function": lambda m, x: dot([m.s, m.s], x) + m.s},
    "residual": {"function": lambda m, x: m.net([a + b for a, b in zip(x, m.square(x), strict=True)])},
    "where": {"function": lambda m, x: where(x[0] > 0, (x[0] * m.s).sqrt(), m.net(x))},
    "equal inputs, one side of where": {
        "function": lambda m, x: (
            where(x[0] > 0, m.net([2 * v for v in x]), 0.0) + total(m.square([2 * v for v in x]))
        )
    },
    "a layer that only a check uses": {
        "function": lambda m, x: [nn.binary_cross_entropy(m.square(x)[0] ** 2, 1), m.net(x)][1]
    },
    "detach": {"function": lambda m, x: m.net(x) * m.s.detach() + m.net(x).detach() * m.s},
    "custom_op": {"function": lambda m, x: cube(m.net(x))},
    "constant output": {"function": lambda m, x: 1.0},
    "bare weight": {"function": lambda m, x: m.s},
    "predict inside": {"function": lambda m, x: m.net.predict([x, x[::-1]]).sum()},
    "frozen layer": {"function": plain, "params": lambda m: m.net.layers[1].parameters()},
    "every other weight": {"function": plain, "params": lambda m: m.parameters()[::-2]},
    "huber": {"function": plain, "loss": lambda m: lambda y, t: maximum(abs(y - t) - 0.5, (y - t) ** 2 / 2)},
    "l2 penalty": {
        "function": plain,
        "loss": lambda m: lambda y, t: nn.mse(y, t) + 0.1 * sum(w * w for w in m.parameters()),
    },
    "derivative": {
        "function": lambda m, x: x,
        "loss": lambda m: lambda x, t: (grad(lambda u: m.net([u, x[1]]))(x[0]) - t) ** 2,
    },
}


@pytest.mark.parametrize("case", COMPILABLE)
def test_it_compiles_without_a_warning_and_reaches_the_eager_weights(case):
    got, want = train(**COMPILABLE[case]), train(**COMPILABLE[case], compile=False)
    assert got == pytest.approx(want, rel=0, abs=1e-9)


@pytest.mark.parametrize("compile", [True, False])
def test_only_the_optimisers_weights_move_and_the_loss_may_hold_some(compile):
    model, spread = nn.MLP(2, [3, 1], "tanh", seed=0), Value(0.0)
    before, optimizer = weights(model), nn.Adam([spread, *model.layers[1].parameters()])

    def loss(y, t):
        return nn.mse(y, t) * (-spread).exp() + spread

    nn.fit(model, X, Y, loss=loss, optimizer=optimizer, epochs=2, compile=compile)
    assert np.not_equal(weights(model), before).tolist() == [False] * 9 + [True] * 4
    assert spread.data != 0


@pytest.mark.parametrize("compile", [True, False])
def test_forward_and_the_loss_get_values(compile):
    seen = []
    train(lambda m, x: seen.extend(x) or m.s, lambda m: lambda y, t: seen.append(t) or y, compile=compile)
    assert seen and all(isinstance(x, Value) for x in seen)


@pytest.mark.parametrize("compile", [True, False])
def test_fit_neither_uses_nor_changes_the_gradients_that_were_there(compile):
    model, clean = Own(plain), Own(plain)
    model([1, 2]).backward()
    before = [weight.grad for weight in model.parameters()]
    for each in model, clean:
        nn.fit(each, X, Y, optimizer=nn.SGD(each.parameters()[1:]), epochs=1, compile=compile)
    assert (weights(model), [weight.grad for weight in model.parameters()]) == (weights(clean), before)


def branching(m, x):
    return m.net(x) if x[0] > 0 else m.s * x[1]


def reading(m, x):
    return m.net(x) * math.cos(x[0].data)


def dropping(m, x):
    return m.net(x) * (m.rng.random() < 0.8)


def jittering(m, x):
    return m.net(x) + random.gauss(0, 0.1)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (branching, r"`return m.net\(x\) if x.*branches.*where"),
        (reading, r"math.cos.*needs a plain float.*np.sqrt"),
        (dropping, r"m.rng.random.*random numbers"),
        (jittering, r"random.gauss.*random numbers"),
    ],
)
def test_what_cannot_be_one_trace_runs_eagerly_with_one_warning_that_names_the_line(function, message):
    random.seed(0)
    with pytest.warns(RuntimeWarning, match=rf"test_own_modules.py:\d+: .*{message}") as caught:
        got = train(function, callback=lambda *_: None)
    assert [warning.filename for warning in caught] == [__file__]
    random.seed(0)
    assert got == train(function, compile=False)


def test_a_branching_loss_runs_eagerly():
    def loss(y, t):
        return max(y - t, t - y)

    with pytest.warns(RuntimeWarning, match=r"max\(y - t, t - y\)"):
        assert train(plain, lambda m: loss) == train(plain, lambda m: loss, compile=False)


def annealing(m, x):
    return m.net(x) / m.calls


def remembering(m, x):
    m.memory = [(m.net(x) + getattr(m, "memory", [0])[0] / 2).detach()]
    return m.net(x) + m.memory[0]


@pytest.mark.parametrize("function", [annealing, remembering])
def test_a_module_whose_output_depends_on_its_last_call_runs_eagerly(function):
    def counting(m, x):
        m.calls += 1
        return function(m, x)

    model = Own(counting)
    with pytest.warns(RuntimeWarning, match="running eagerly"):
        nn.fit(model, X, Y, epochs=2)
    assert model.calls >= 22


def test_an_optimiser_with_its_own_step_runs_eagerly():
    class Clipped(nn.SGD):
        def step(self):
            for weight in self.params:
                weight.grad = min(max(weight.grad, -0.01), 0.01)
            super().step()

    model = nn.Neuron(2, None, init=5)
    with pytest.warns(RuntimeWarning, match=r"Clipped has its own step\(\)"):
        nn.fit(model, X, Y, optimizer=Clipped(model.w, 1), epochs=1)
    assert weights(model) == [4.99, 4.99, 0]


@pytest.mark.parametrize("compile", [True, False])
def test_an_error_in_a_custom_operation_reaches_the_caller(compile):
    def picky(x):
        if x == X[7, 0]:
            raise KeyError("row seven")
        return x

    op = custom_op(picky, lambda x: 1.0)
    with pytest.raises(KeyError, match="row seven"):
        train(lambda m, x: op(x[0]) * m.s, compile=compile)


def test_a_network_kept_from_nan_by_where_trains_without_eager_help(monkeypatch):
    def guarded(m, x):
        return where(x[0] > 0, m.net([x[0].log(), x[1]]), m.s)

    want = train(guarded, compile=False)
    monkeypatch.delattr(nn.training.eager.EagerEngine, "advance")
    assert train(guarded) == pytest.approx(want, rel=0, abs=1e-9)


def test_a_nan_that_only_eager_code_avoids_is_left_to_it():
    def guarded(m, x):
        y = m.net([x[0].log(), x[1]])
        return where(y == y, y, m.s)

    assert train(guarded) == pytest.approx(train(guarded, compile=False), rel=0, abs=1e-9)


def test_what_fails_only_when_traced_runs_eagerly():
    def formatting(m, x):
        return m.net(x) * (x[0] > 0).real

    with pytest.warns(RuntimeWarning, match=r"real` fails when traced"):
        assert train(formatting) == train(formatting, compile=False)


def test_a_module_that_remembers_its_last_input_is_never_compiled():
    def delayed(m, x):
        previous, m.previous = getattr(m, "previous", 0.0), x[0]
        return m.s * previous

    model = Own(delayed)
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="two calls"):
            assert model.predict([[0], [1], [2], [0]]).tolist() == [0, 0, 0.7, 1.4]


def counting(self, weight, grad, state, step):
    self.calls += 1
    return weight - self.lr / self.calls * grad


def averaging(self, weight, grad, state, step):
    state["mean"] = 0.9 * state["mean"] + 0.1 * grad if "mean" in state else grad
    return weight - self.lr * state["mean"]


@pytest.mark.parametrize(
    "rule",
    [
        lambda self, weight, grad, state, step: weight - self.lr * grad / np.maximum(1, np.linalg.norm(grad)),
        lambda self, weight, grad, state, step: weight - self.lr * (grad - np.mean(grad)),
        lambda self, weight, grad, state, step: weight - self.lr * grad / math.sqrt(step),
        lambda self, weight, grad, state, step: weight - np.linspace(0, self.lr, 13) * grad,
        counting,
        averaging,
    ],
)
def test_a_rule_that_is_not_one_scalar_formula_runs_eagerly(rule):
    def trained(compile):
        model = nn.MLP(2, [3, 1], seed=0)
        optimizer = type("Own", (nn.Optimizer,), {"rule": rule, "calls": 0})(model.parameters(), 0.1)
        nn.fit(model, X, Y, optimizer=optimizer, epochs=3, compile=compile)
        return weights(model)

    with pytest.warns(RuntimeWarning, match="running eagerly"):
        assert trained(True) == trained(False)
