import numpy as np
import pandas as pd
import pytest
from plotted import Custom, Line, X, cells, linear

import nn
from autograd import Value, dot
from nn import plot


@pytest.mark.parametrize("rows", [X[:1], X.tolist(), pd.DataFrame(X)], ids=["one", "list", "frame"])
def test_activations_shows_each_layer_for_each_row(rows):
    model = nn.MLP(2, [20, 3, 2], activation="tanh", output="softmax", seed=0)
    axes, expected = plot.activations(model, rows), [np.asarray(rows)]
    for layer in model.layers:
        expected.append(layer.predict(expected[-1]))
    assert [ax.get_title() for ax in axes] == ["input", "hidden 1", "hidden 2", "output"]
    for ax, stage in zip(axes, expected, strict=True):
        assert cells(ax) == pytest.approx(stage)


def test_activations_includes_functions_applied_between_layers():
    custom = Custom()
    for model in custom, nn.Sequential(custom.first, Value.sin, custom.second):
        _, hidden, output = plot.activations(model, X)
        assert cells(hidden) == pytest.approx(np.sin(custom.first.predict(X)))
        assert cells(output)[:, 0] == pytest.approx(custom.predict(X))
    assert [ax.get_title() for ax in plot.activations(Line(), X)] == ["input", "output"]


@pytest.mark.parametrize("rows", [[[1, 1]], [[1, 1], [0, 4], [3, 2]]], ids=["eager", "compiled"])
def test_activations_shows_an_embeddings_output(rows):
    model = nn.Sequential(nn.Embedding(5, 3, seed=0), nn.Layer(6, 4, "tanh", seed=0), nn.Layer(4, 2, seed=0))
    _, embedded, hidden, _ = map(cells, plot.activations(model, rows))
    assert embedded.tolist() == model.state_dict()["0.weight"][rows].reshape(-1, 6).tolist()
    assert hidden == pytest.approx(model.steps[1].predict(embedded))


def test_activations_shows_each_norms_input_and_output_and_no_dropout():
    steps = nn.Layer(2, 3, "tanh", seed=0), nn.Dropout(), nn.LayerNorm(3), nn.BatchNorm(3), nn.Layer(3, 2)
    model = nn.Sequential(*steps).train()
    shown = [cells(ax) for ax in plot.activations(model, X)]
    for stage, depth in zip(shown[1:], (1, 3, 4, 5), strict=True):
        assert stage == pytest.approx(nn.Sequential(*steps[:depth]).predict(X))
    assert len(plot.activations(nn.MLP(2, [3, 3, 1], dropout=0.5), X)) == 4


class Shaped(nn.Module):
    def __init__(self, *shape):
        self.shape = shape

    def forward(self, x):
        return np.array(x, object).reshape(self.shape)


def test_activations_shows_a_convolution_as_its_channels():
    images, pool = np.random.default_rng(0).normal(size=(3, 25)), nn.MaxPool2d(2)
    steps = Shaped(1, 5, 5), nn.Conv2d(1, 2, 2, seed=0), "tanh", pool, pool, nn.Flatten(), nn.Layer(2, 1)
    _, maps, pooled, last, _ = map(cells, plot.activations(nn.Sequential(*steps), images))
    expected = nn.Sequential(*steps[:3], nn.Flatten()).predict(images).reshape(3, 2, 4, 4)
    assert maps[8:, 4:] == pytest.approx(expected[2, 1])
    assert pooled.shape == (6, 4) and last == pytest.approx(expected.max(axis=(2, 3)))


def test_activations_shows_an_lstms_states_and_none_of_its_gates():
    steps = Shaped(2, 1), nn.LSTM(1, 3, seed=0), nn.Flatten(), nn.Layer(6, 1)
    _, states, _ = plot.activations(nn.Sequential(*steps), X)
    assert cells(states) == pytest.approx(nn.Sequential(*steps[:3]).predict(X))


def test_a_layer_or_a_dot_at_many_positions_reads_one_stage():
    class Positions(nn.Module):
        def __init__(self):
            self.first, self.second = nn.Layer(1, 2, "tanh", seed=0), nn.Layer(2, 2, "tanh", seed=1)
            self.w = [Value(1.0), Value(2.0)]

        def forward(self, x):
            return sum(dot(self.w, self.second(z for z in self.first([each]))) for each in x)

    model = Positions()
    _, first, second, _ = map(cells, plot.activations(model, X))
    assert first.reshape(-1, 2) == pytest.approx(model.first.predict(X.reshape(-1, 1)))
    assert second.reshape(-1, 2) == pytest.approx(model.second.predict(first.reshape(-1, 2)))
    assert "forward" not in vars(model.first)


def test_histograms_share_a_range_and_count_zeros_and_dead_units():
    hidden = linear([[1, 0], [0, 0]], [0, -1], "relu"), linear([[4, 0]], [0])
    first, second, output = plot.histograms(nn.Sequential(*hidden, linear([[0]], [7])), X, bins=4)
    shares, edges, _ = first.patches[0].get_data()
    assert edges.tolist() == second.patches[0].get_data().edges.tolist() == [0, 1, 2, 3, 4]
    assert shares.tolist() == [0.8, 0.2, 0, 0]
    assert first.get_title() == "hidden 1\nmean 0.28, sd 0.43\n70% zero, 1 of 2 dead"
    assert output.get_title() == "output\nmean 7, sd 0" and output.patches[0].get_data().values.sum() == 1


def test_histograms_count_what_is_not_finite():
    (ax,) = plot.histograms(linear([[np.nan, 0]], [0]), X)
    assert ax.get_title() == "output\n5 not finite"
