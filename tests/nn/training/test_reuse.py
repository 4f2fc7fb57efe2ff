"""`fit` and `predict` keep their trace while it is right, and leave no mark of one that is not."""

import copy
import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest

import nn
from autograd import TraceError, Value, detach, where
from nn.training import compiled
from nn.training.descent import Descent

X = np.random.default_rng(0).normal(size=(8, 1))
Y = 2 * X[:, 0]


class Own(nn.Module):
    def __init__(self, function=None):
        self.w, self.v, self.scale, self.runs = Value(0.5), Value(-0.25), 1.0, []
        self.function, self.mu, self.t = function, 0.0, 0.0

    def forward(self, x):
        self.runs.append(1)
        return self.function(self, x) if self.function else self.scale * self.w * x[0] + self.v


def test_one_trace_serves_every_call_and_callback_until_something_changes():
    model, twin = Own(), Own()
    for each, compile in (model, True), (twin, False):
        optimizer = nn.SGD([each.w], 0.1, momentum=0.5)

        def callback(*_, each=each, optimizer=optimizer):
            optimizer.lr, each.v.data = optimizer.lr * 0.9, each.v.data + 0.1

        for rows in X, X[:5], X + 1:
            nn.fit(
                each, rows, Y[: len(rows)], optimizer=optimizer, epochs=3, callback=callback, compile=compile
            )
            predicted = each.predict(rows)
    assert len(model.runs) == 2  # once for fit and once for predict
    assert model.predict(X + 1) == pytest.approx(predicted, abs=1e-12)
    model.scale = 0.0
    assert model.predict(X[:1]).tolist() == [model.v.data]


def test_a_new_optimiser_reuses_the_program_only_if_its_rule_is_the_same(monkeypatch):
    model, twin, built = Own(), Own(), []
    monkeypatch.setattr(compiled, "Descent", lambda *parts: built.append(1) or Descent(*parts))
    for lr, momentum, builds in (0.1, 0.5, 1), (0.2, 0.5, 1), (0.1, 0.25, 2), (0.3, 0.5, 2):
        for each in model, twin:
            optimizer = nn.SGD(each.parameters(), lr, momentum)
            nn.fit(each, X, Y, optimizer=optimizer, epochs=2, compile=each is model)
        assert (model.w.data, len(built)) == (pytest.approx(twin.w.data, abs=1e-12), builds)


def test_a_loss_that_reads_the_rate_follows_it():
    def trained(compile):
        model = Own()
        optimizer = nn.SGD(model.parameters(), 0.1)

        def halve(*_):
            optimizer.lr /= 2

        options = {"optimizer": optimizer, "epochs": 4, "callback": halve, "compile": compile}
        return nn.fit(model, X, Y, loss=lambda y, t: (y - t) ** 2 * optimizer.lr, **options).loss

    assert trained(True) == pytest.approx(trained(False), abs=1e-12)


@pytest.mark.parametrize("options", [{}, {"validation": 0.1, "patience": 5}, {"shuffle": False}], ids=str)
def test_fit_holds_at_most_16_bytes_a_row_beyond_the_data(options):
    model, rows = Own(), np.ones((1_000_000, 1))
    nn.fit(model, rows, rows, epochs=1, batch_size=8, **options)
    tracemalloc.start()
    try:
        nn.fit(model, rows, rows, epochs=2, batch_size=8, **options)
        assert tracemalloc.get_traced_memory()[1] <= 16 * len(rows)
    finally:
        tracemalloc.stop()


def test_a_model_keeps_neither_itself_nor_its_data_alive_and_is_copied_without_its_code():
    model, rows = nn.MLP(1, [2, 1], seed=0), X.copy()
    size = len(pickle.dumps(model))
    nn.fit(model, rows, Y, epochs=1, loss=lambda y, t, model=model: nn.mse(y, t))
    model.predict(rows)
    assert len(pickle.dumps(model)) < size + 100
    twin, shallow = copy.deepcopy(model), copy.copy(model)
    twin.layers[1].neurons[0].b.data += 1
    shallow.layers = twin.layers
    assert twin.predict(X) == pytest.approx(model.predict(X) + 1)
    assert shallow.predict(X) == pytest.approx(twin.predict(X))
    references = weakref.ref(rows), weakref.ref(model)
    del rows
    gc.collect()
    assert references[0]() is None
    del model, shallow
    gc.collect()
    assert references[1]() is None


def test_a_running_mean_ends_as_it_does_eagerly():
    def tracking(m, x):
        m.mu = 0.9 * m.mu + 0.1 * detach(x[0])
        return m.w * x[0]

    model = Own(tracking)
    with pytest.warns(RuntimeWarning, match=r"m.mu = 0.9"):
        nn.fit(model, np.full(100, 5.0), np.zeros(100), epochs=1)
    assert model.mu.data == pytest.approx(5 * (1 - 0.9**100), rel=1e-12)
    assert len(model.runs) == 100


def test_a_refused_trace_leaves_no_state():
    def adding(m, x):
        m.t = m.t + x[0]
        return m.t

    with pytest.warns(RuntimeWarning, match=r"m.t = m.t"):
        assert Own(adding).predict([1, 1, 1]).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "rule",
    [
        lambda self, w, g, state, step: w - self.lr * (g - where(step > 10, np.mean(g), 0.0)),
        lambda self, w, g, state, step: w - self.lr * g / (1 + self.steps),
        lambda self, w, g, state, step: w - self.lr * g / np.size(g),
    ],
)
def test_a_rule_that_a_single_weight_would_not_give_away_runs_eagerly(rule):
    def trained(compile):
        model = Own()
        optimizer = type("Rule", (nn.Optimizer,), {"rule": rule})(model.parameters(), 0.1)
        nn.fit(model, X, Y, optimizer=optimizer, epochs=15, seed=0, compile=compile)
        return [model.w.data, model.v.data]

    with pytest.warns(RuntimeWarning, match=r"test_reuse.py:\d+"):
        assert trained(True) == trained(False)


def test_a_model_that_reads_its_optimisers_steps_runs_eagerly():
    model = Own(lambda m, x: m.w * x[0] / (1 + optimizer.steps))
    optimizer = nn.SGD(model.parameters(), 0.1)
    with pytest.warns(RuntimeWarning, match="reads `steps`, which changes from step to step"):
        nn.fit(model, X, Y, optimizer=optimizer, epochs=2)


@pytest.mark.filterwarnings("ignore:running eagerly")
@pytest.mark.parametrize("compile", [True, False])
def test_a_target_as_a_key_is_refused_and_its_int_is_right(compile):
    model, options = nn.MLP(1, [1], output="sigmoid", init=0), {"epochs": 1, "compile": compile}

    def loss(key):
        return lambda p, t: {0: 1.0, 1: 4.0}.get(key(t), 1.0) * nn.binary_cross_entropy(p, t)

    with pytest.raises(TraceError, match="dict key"):
        nn.fit(model, [1, 2], [0, 1], loss=loss(lambda t: t), **options)
    assert nn.fit(model, [1, 2], [0, 1], loss=loss(int), **options).loss == pytest.approx([1.7329], abs=1e-4)
