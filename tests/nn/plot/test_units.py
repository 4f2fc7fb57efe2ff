import numpy as np
import pandas as pd
import pytest
from plotted import RIGHT, Custom, Line, X, cells, linear

import nn
from autograd import Value, array, dot, draw
from nn import plot


@pytest.mark.parametrize("rows", [X[:1], X.tolist(), pd.DataFrame(X)], ids=["one", "list", "frame"])
def test_activations_shows_each_layer_for_each_row(rows):
    model = nn.MLP(2, [20, 3, 2], activation="tanh", output="softmax", seed=0)
    axes, expected = plot.activations(model, rows), [np.asarray(rows)]
    for layer in model.layers:
        expected.append(layer.predict(expected[-1]))
    assert [ax.get_title() for ax in axes] == [
        "input",
        "layer0\ntanh",
        "layer1\ntanh",
        "output: layer2\nsoftmax",
    ]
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


@pytest.mark.parametrize("recurrent", [nn.LSTM, nn.GRU])
def test_activations_shows_a_recurrent_layers_states_and_none_of_its_gates(recurrent):
    steps = Shaped(2, 1), recurrent(1, 3, seed=0), nn.Flatten(), nn.Layer(6, 1)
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


@pytest.mark.parametrize("width", [3, 70])
def test_what_a_matrix_of_bare_weights_reads_is_a_stage(width):
    W, V = np.random.default_rng(0).normal(size=(2, width, width))

    class Bare(nn.Module):
        def __init__(self):
            self.W, self.V = array(W), array(V[:2])

        def forward(self, x):
            return self.V @ np.tanh(self.W @ x)

    _, hidden, output = map(cells, plot.activations(Bare(), rows := W[:3]))
    assert hidden == pytest.approx(np.tanh(rows @ W.T)) and output == pytest.approx(hidden @ V[:2].T)


def test_histograms_share_a_range_and_count_zeros_and_dead_units():
    hidden = linear([[1, 0], [0, 0]], [0, -1], "relu"), linear([[4, 0]], [0])
    first, second, output = plot.histograms(nn.Sequential(*hidden, linear([[0]], [7])), X, bins=4)
    shares, edges, _ = first.patches[0].get_data()
    assert edges.tolist() == second.patches[0].get_data().edges.tolist() == [0, 1, 2, 3, 4]
    assert shares.tolist() == [0.8, 0.2, 0, 0]
    assert first.get_title() == "MLP_0.layer0 · relu\nmean 0.28, sd 0.43\n70% zero, 1 of 2 dead"
    assert (
        output.get_title() == "output: MLP_2.layer0\nmean 7, sd 0"
        and output.patches[0].get_data().values.sum() == 1
    )


def test_histograms_count_what_is_not_finite():
    (ax,) = plot.histograms(linear([[np.nan, 0]], [0]), X)
    assert ax.get_title() == "output: layer0\n5 not finite"


@pytest.mark.parametrize(("activation", "scale"), [("tanh", 1), ("sigmoid", 2)])
def test_histograms_count_saturated_values_and_the_units_that_always_are(activation, scale):
    weights = scale * np.array([[2.2, 0], [0, 0], [2, 0]])  # tanh(2.2) = 0.976, and tanh(2) = 0.964
    for model in (
        linear(weights, [0, -9, 0], activation),
        nn.Sequential(linear(weights, [0, -9, 0]), activation),
    ):
        assert plot.histograms(model, X)[0].get_title().endswith("\n60% saturated, 1 of 3 stuck")


def test_histograms_of_gradients_are_those_of_backward_and_stand_below_their_layers():
    model = nn.MLP(2, [6, 1], "tanh", seed=0)
    axes = plot.histograms(model, X, y=2 * RIGHT - 1, loss=nn.hinge, bins=5)
    assert not any(weight.grad for weight in model.parameters())
    (sum(map(nn.hinge, map(model, X), 2 * RIGHT - 1)) / len(X)).backward()
    for above, ax, layer in zip(axes[:2], axes[2:], model.layers, strict=True):
        counts, edges = np.histogram([weight.grad for weight in layer.parameters()], 5)
        assert ax.patches[0].get_data().values == pytest.approx(counts / counts.sum())
        assert ax.patches[0].get_data().edges == pytest.approx(edges)
        assert ax.get_subplotspec().colspan == above.get_subplotspec().colspan


class Residual(nn.Module):
    def __init__(self):
        self.inner = nn.Layer(4, 4, "tanh", seed=0)

    def forward(self, x):
        return np.add(x, self.inner(x))


def test_a_layer_has_one_name_in_every_picture():
    model = nn.Sequential(
        nn.Embedding(3, 2, seed=0), nn.Layer(4, 4, None, seed=0), "relu", nn.Layer(4, 1, None)
    )
    rows, names = [[0, 1], [2, 2]], ["Embedding_0", "Layer_1", "Layer_3"]
    titles = [ax.get_title().split("\n")[0] for ax in plot.histograms(model, rows, y=[0, 1])]
    assert titles == [
        "Embedding_0",
        "Layer_1 · relu",
        "output: Layer_3",
        *(f"gradient of {n}" for n in names),
    ]
    assert [label.get_text() for label in plot.gradients(model, rows, [0, 1]).get_xticklabels()] == names
    assert [ax.get_title().split(".")[0] for ax in plot.weights(model)] == names
    source = draw(model(rows[0]), fold="layer").source
    assert all(f"<b>{name}" in source for name in names)


def test_a_stage_is_named_for_the_module_that_made_it_and_not_the_last_that_ran():
    model = nn.Sequential(nn.Layer(2, 4, "tanh"), Residual(), nn.Layer(4, 1, None))
    titles = [ax.get_title() for ax in plot.activations(model, X)]
    assert titles == ["input", "Layer_0\ntanh", "Residual_1", "output: Layer_2"]
    assert plot.activations(Custom(), X)[1].get_title() == "Layer first"
