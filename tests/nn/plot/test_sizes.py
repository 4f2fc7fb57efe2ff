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
    assert (list(ax.lines[0].get_xdata()), legend(ax)) == ([0, 1, 2, 3], ["layer1", "layer0"])
    assert before == ([(w.data, w.grad) for w in model.parameters()], model._threshold)


def test_a_model_alone_gets_a_point_for_each_layer_and_a_gradient_of_zero_is_named():
    model = nn.Sequential(nn.Layer(2, 2, seed=0), nn.Layer(2, 1, None, init="zeros"))
    ax = plot.gradients(model, X, RIGHT)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["Layer_0 (zero)", "Layer_1"]
    assert ax.lines[0].get_ydata()[0] == 0 < ax.lines[0].get_ydata()[1]


def test_the_curves_end_where_training_diverged():
    recording = plot.Recording(model := linear([[1, 0]], [0]))
    model.parameters()[0].data = np.inf
    recording()
    assert np.isnan(plot.gradients(recording, X, RIGHT).lines[0].get_ydata()).tolist() == [False, True]


@pytest.mark.parametrize("every", [1, 2])
def test_weights_of_a_recording_shows_each_epochs_update_beside_the_weights(every):
    model = nn.Sequential(linear([[3, 4]], [0]), linear([[1]], [1]))
    recording, weight = plot.Recording(model, frames=3), model.parameters()[2]
    for epoch in range(every, 9, every):
        weight.data = epoch / 2
        recording(epoch)
    left, right = plot.weights(recording)
    epochs = np.array(recording.epochs)
    sizes = np.sqrt((25 + (epochs / 2) ** 2) / 3)
    assert epochs.tolist() == [0, 4, 8]  # an update is still that of one epoch
    assert left.lines[0].get_ydata() == pytest.approx(sizes)
    assert right.lines[0].get_ydata() == pytest.approx(0.5 / np.sqrt(3) / sizes[1:])
    assert legend(right) == ["MLP_1.layer0 (zero)", "MLP_0.layer0"]
