import numpy as np
import pytest
from plotted import RIGHT, X, legend, linear

import nn
from nn import plot


@pytest.mark.parametrize("loss", [None, nn.mse])
def test_gradients_are_those_of_backward_at_each_epoch_and_leave_the_model_alone(loss):
    model, expected = nn.MLP(2, [3, 1], "tanh", "sigmoid", seed=0), []
    recording, optimizer = plot.Recording(model), nn.SGD(model.parameters(), lr=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        (sum(map(loss or nn.binary_cross_entropy, map(model, X), RIGHT)) / len(X)).backward()
        expected.append([np.mean([w.grad**2 for w in layer.parameters()]) ** 0.5 for layer in model.layers])
        optimizer.step()
        recording()
    model.parameters()[0].data = 9.0
    before = [(w.data, w.grad) for w in model.parameters()], model._threshold
    ax = plot.gradients(recording, X, RIGHT, loss=loss)
    assert np.transpose([line.get_ydata()[:3] for line in ax.lines]) == pytest.approx(np.array(expected))
    assert (list(ax.lines[0].get_xdata()), legend(ax)) == ([0, 1, 2, 3], ["layers.1", "layers.0"])
    assert before == ([(w.data, w.grad) for w in model.parameters()], model._threshold)


def test_a_model_alone_gets_a_point_for_each_layer_and_a_gradient_of_zero_is_named():
    model = nn.Sequential(nn.Layer(2, 2, seed=0), nn.Layer(2, 1, None, init="zeros"))
    ax = plot.gradients(model, X, RIGHT)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["step 0 (zero)", "step 1"]
    assert ax.lines[0].get_ydata()[0] == 0 < ax.lines[0].get_ydata()[1]


def test_the_curves_end_where_training_diverged():
    recording = plot.Recording(model := linear([[1, 0]], [0]))
    model.parameters()[0].data = np.inf
    recording()
    assert np.isnan(plot.gradients(recording, X, RIGHT).lines[0].get_ydata()).tolist() == [False, True]
