"""One type goes through every layer, so a module computes the same by hand as under `fit` and `predict`."""

import pickle
import traceback

import numpy as np
import pandas as pd
import pytest

import autograd
import nn
from autograd import Value

RNG = np.random.default_rng(0)
X = RNG.normal(size=(5, 4))


class Own(nn.Module):
    def __init__(self, function, *parts):
        self.function, self.parts = function, parts

    def forward(self, x):
        return self.function(x, *self.parts)


def in_place(x, f):
    x = x * 1
    x += f(x)
    return x


LAYERS = [
    lambda rng: nn.Layer(4, 4, "tanh", seed=rng),
    lambda rng: nn.Layer(4, 4, "softmax", seed=rng),
    lambda rng: nn.Linear(4, 4, seed=rng),
    lambda rng: nn.MLP(4, [3, 4], seed=rng),
    lambda rng: nn.Sequential(nn.Linear(4, 4, seed=rng), "gelu", nn.Dropout(), nn.Flatten()),
    lambda rng: nn.LayerNorm(4),
    lambda rng: nn.BatchNorm(4),
    lambda rng: Own(lambda x, f: f(x.reshape(2, 2)).ravel(), nn.GRU(2, 2, seed=rng)),
    lambda rng: Own(lambda x, f: f(x.reshape(2, 2)).ravel(), nn.LSTM(2, 2, seed=rng)),
    lambda rng: Own(lambda x, f: f(x.reshape(1, 2, 2)).ravel(), nn.Conv2d(1, 1, 2, 1, "same", seed=rng)),
    lambda rng: Own(lambda x, f: x * f([0, 2]), nn.Embedding(3, 2, seed=rng)),
]
MIXES = [
    lambda x, f: x + f(x),
    lambda x, f: 2 * f(x) - x,
    lambda x, f: f(x) * f(x[::-1]) + f(x),
    lambda x, f: f(np.sin(np.array(x))),
    lambda x, f: np.concatenate([x, f(x)])[1::2],
    lambda x, f: np.where(x > 0, f(x), x[0].tanh()),
    lambda x, f: np.maximum(f(x), x) / (1 + np.linalg.norm(x)),
    lambda x, f: autograd.softmax(np.outer(x, f(x)), axis=0) @ x,
    lambda x, f: np.stack([x, f(x)]).mean(axis=0),
    in_place,
]


def random_module(rng, depth):
    if not depth:
        return LAYERS[rng.integers(len(LAYERS))](rng)
    mixed = Own(MIXES[rng.integers(len(MIXES))], random_module(rng, depth - 1))
    return Own(lambda x, f, g: g(f(x)), mixed, random_module(rng, rng.integers(depth)))


@pytest.mark.parametrize("seed", range(12))
def test_a_random_module_gives_by_hand_what_predict_gives(seed):
    rng = np.random.default_rng(seed)
    model, rows = random_module(rng, 3), rng.integers(0, 4, (2, 4))
    for row, want in zip(rows, model.predict(rows), strict=True):
        for x in row.tolist(), tuple(row), row.astype(np.uint8), pd.Series(row), autograd.array(row):
            np.testing.assert_allclose(model(x).data, want, rtol=1e-9, atol=1e-12)


def test_a_residual_connection_adds_everywhere():
    layer = nn.Layer(4, 4, "tanh", seed=0)
    model = Own(lambda x, f: sum(v * v for v in x + f(x)), layer)
    want = ((X + np.tanh(X @ layer.weight.data.T)) ** 2).sum(axis=1)
    assert [model(x).data for x in X.tolist()] == pytest.approx(want) == model.predict(X)
    for compile in True, False:
        still = nn.SGD(model.parameters(), 0.0)
        assert nn.fit(model, X, want, optimizer=still, epochs=1, compile=compile).loss[0] < 1e-25


@pytest.mark.parametrize("compile", [True, False])
def test_a_loss_gets_several_targets_as_an_array_and_one_as_a_value(compile):
    model, options = nn.Linear(4, 2, init=0, bias_init=0), {"epochs": 1, "compile": compile}
    history = nn.fit(model, X, X[:, :2], loss=lambda y, t: ((y + 2 * t) ** 2).sum(), **options)
    assert history.loss[0] == pytest.approx(4 * (X[:, :2] ** 2).sum() / len(X))
    nn.fit(model, X, X[:, 0], loss=lambda y, t: y[0] * t.tanh(), **options)


def test_forward_may_write_to_its_row_without_touching_the_callers_numbers():
    def shifted(x, f):
        x += f(x)
        return x

    row = X[0].copy()
    Own(shifted, nn.Linear(4, 4))(row)
    assert (row == X[0]).all()


@pytest.mark.parametrize("x", ["word", ["a", "b"], ([1, 2], [3]), {"a": 1}, [], 3, None, Value(1)], ids=repr)
def test_what_is_no_row_of_numbers_reaches_forward_as_it_is(x):
    assert Own(lambda x: x)(x) is x


@pytest.mark.parametrize(
    "layer",
    [nn.Layer(3, 2), nn.Linear(3, 2), nn.Conv2d(1, 2, 3), nn.LayerNorm(2), nn.BatchNorm(2), nn.Neuron(2)],
    ids=repr,
)
def test_weight_and_bias_are_the_layers_own_leaves_in_pytorchs_shapes(layer):
    layer = pickle.loads(pickle.dumps(layer))
    before = layer.state_dict()
    (layer.weight.sum() + 2 * np.sum(layer.bias)).backward()
    layer.weight.data -= 0.5 * layer.weight.grad
    layer.bias.data -= 0.5 * layer.bias.grad
    assert layer.weight.shape == before["weight"].shape
    assert layer.state_dict()["weight"] == pytest.approx(before["weight"] - 0.5)
    assert layer.state_dict()["bias"] == pytest.approx(before["bias"] - 1)


def test_a_layers_weights_can_be_tied_but_not_replaced_unseen():
    encoder, decoder = nn.Layer(3, 2), nn.Layer(2, 3)
    decoder.weight = encoder.weight.T
    assert decoder.neurons[2].w[1] is encoder.neurons[1].w[2]
    with pytest.raises(ValueError, match="read-only"):
        decoder.weight[0, 0] = Value(1)
    with pytest.raises(ValueError, match=r"\.data"):
        decoder.weight -= 0.1 * decoder.weight.grad
    with pytest.raises(TypeError, match=r"\.data"):
        decoder.bias = [1, 2, 3]


@pytest.mark.parametrize("activation", ["sigmoid", "softmax", "tanh", autograd.sigmoid])
def test_an_activation_after_a_layers_own_relu_points_to_linear(activation):
    with pytest.raises(ValueError, match=r"ends in a ReLU.*Use Linear\(2, 3\)"):
        nn.Sequential(nn.Layer(2, 3), activation)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Embedding(3, 2, 0),
        lambda: nn.GRU(3, 2, 2),
        lambda: nn.Dropout(0.5, True),
        lambda: nn.Linear(3, 2, "relu"),
        lambda: nn.Flatten(seed=0),
    ],
)
def test_an_argument_that_would_mean_something_else_in_pytorch_or_nothing_is_refused(make):
    with pytest.raises(TypeError):
        make()


@pytest.mark.parametrize("compile", [True, False])
def test_a_width_mismatch_is_one_error_that_names_the_layer_and_blames_no_row(compile):
    model = nn.Sequential(nn.Linear(4, 3), "relu", nn.Linear(5, 1))
    with pytest.raises(
        ValueError, match=r"^Linear takes 5 inputs, got 3.*Linear_2: Linear\(5, 1\)$"
    ) as caught:
        nn.fit(model, X, X[:, 0], compile=compile)
    assert "".join(traceback.format_exception(caught.value)).count("Traceback (most") == 1


@pytest.mark.parametrize("model", [nn.Linear(4, 1), Own(lambda x: x[0] * x[3])], ids=["layer", "own"])
def test_predict_on_one_flat_row_says_that_it_takes_rows(model):
    with pytest.raises((ValueError, IndexError), match=r"predict takes rows.*predict\(\[x\]\)"):
        model.predict(X[0])


def test_a_row_that_is_passed_by_name_is_an_array_too():
    assert Own(lambda x: x + x)(x=[1, 2]).data.tolist() == [2, 4]
