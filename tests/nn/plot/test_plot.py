import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from plotted import RIGHT, Custom, Line, X, linear

import nn
from nn import plot


def test_each_plot_draws_on_the_axes_given_and_leaves_the_model_alone():
    model, (_, axes) = nn.MLP(2, [3, 1], seed=0), plt.subplots(1, 10)
    before = [(weight.data, weight.grad, weight.place.path()) for weight in model.parameters()]
    returned = [
        plot.history(nn.History([1.0]), axes[0]),
        plot.decision_boundary(model, X, RIGHT, axes[1]),
        plot.network(model, axes[2]),
        *plot.weights(model, axes[3:5]),
        *plot.activations(model, X, list(axes[5:8])),
        *plot.activation_functions("relu", ax=axes[8:]),
    ]
    assert returned == list(axes) and all(ax.has_data() for ax in axes) and len(plt.get_fignums()) == 1
    assert before == [(weight.data, weight.grad, weight.place.path()) for weight in model.parameters()]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plot.history(0.3), TypeError, "History that fit returns"),
        (lambda: plot.history([]), ValueError, "has no loss"),
        (lambda: plot.history([0.3, None]), TypeError, "but has None"),
        (lambda: plot.history(np.ones((2, 3))), TypeError, "one number for each step"),
        (lambda: plot.history(["0.3"]), TypeError, "got '0.3'"),
        (lambda: plot.histograms(Line(), X, bins=0), ValueError, "bins"),
        (lambda: plot.Recording(Line(), frames=1), ValueError, "frames"),
        (lambda: plot.boundary_animation(Line(), X, RIGHT), TypeError, r"plot.Recording\(model\)"),
        (lambda: plot.boundary_animation(plot.Recording(Line()), X, RIGHT + 1), ValueError, "has 2 in row 2"),
        (lambda: plot.gradients(nn.History(), X, RIGHT), TypeError, "must be a Module"),
        (lambda: plot.gradients(nn.Sequential("relu"), X, X), ValueError, "has no weights"),
        (lambda: plot.gradients(linear([[np.nan, 1]], [0]), X, RIGHT), ValueError, "not finite"),
        (lambda: plot.network(nn.Sequential(nn.Embedding(3, 3), nn.Layer(3, 1))), ValueError, "Embedding"),
        (lambda: plot.network(nn.Sequential(nn.LSTM(2, 3), nn.Layer(3, 1))), ValueError, "untrue of LSTM"),
        (lambda: plot.network(nn.Sequential(nn.GRU(2, 3), nn.Linear(3, 1))), ValueError, "untrue of GRU"),
        (lambda: plot.network(nn.Conv2d(1, 1, 2)), ValueError, "untrue of Conv2d"),
        (lambda: plot.history({}), TypeError, "at least one"),
        (lambda: plot.history(nn.History([1.0]), metric="accuracy"), ValueError, "has no accuracy"),
        (lambda: plot.history(nn.History([1.0]), metric="auc"), ValueError, "got 'auc'"),
        (lambda: plot.history(nn.History([1.0]), "accuracy"), TypeError, "matplotlib axes, got str"),
        (lambda: plot.decision_boundary(nn.MLP(3, [1]), [[1, 2, 3]], [0]), ValueError, "2 columns, got 3"),
        (lambda: plot.decision_boundary(nn.MLP(3, [1]), X, RIGHT), ValueError, "takes 3 inputs, got 2"),
        (lambda: plot.decision_boundary(Line(), X, RIGHT[1:]), ValueError, "5 rows, but y has 4"),
        (lambda: plot.decision_boundary(Line(), X, RIGHT + 1), ValueError, r"\[0, 1\], but has 2 in row 2"),
        (lambda: plot.decision_boundary(Line(), X, X), ValueError, "y has 2 columns"),
        (lambda: plot.decision_boundary(linear([[np.nan, 1]], [0]), X, RIGHT), ValueError, "no finite"),
        (lambda: plot.network(Line()), ValueError, "layers that feed one another"),
        (lambda: plot.network(nn.Sequential(nn.Layer(2, 3), nn.Layer(2, 1))), ValueError, "feed one another"),
        (lambda: plot.network(Custom(), max_units=1), ValueError, "max_units"),
        (lambda: plot.weights(plot.Recording(Line())), ValueError, "seen no training"),
        (lambda: plot.weights(plot.Recording(Line()), names="slopes"), ValueError, "curve for every layer"),
        (lambda: plot.histograms(Line(), X, loss=nn.mse), ValueError, "pass y too"),
        (lambda: plot.histograms(Line(), X, y=RIGHT[1:]), ValueError, "5 rows, but y has 4"),
        (lambda: plot.weights(print), TypeError, "must be a Module"),
        (lambda: plot.weights(nn.Sequential("relu")), ValueError, "has no weights"),
        (lambda: plot.weights(Line(), names=["w"]), ValueError, "some of.*slopes"),
        (lambda: plot.activations(Line(), np.empty((0, 2))), ValueError, "no rows"),
        (lambda: plot.activation_functions("rleu"), ValueError, "unknown activation"),
        (lambda: plot.activation_functions(limit=0), ValueError, "limit above 0"),
    ],
)
def test_bad_input_gets_a_clear_error_and_no_figure(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not plt.get_fignums()


def test_the_wrong_number_of_axes_is_an_error():
    with pytest.raises(ValueError, match="needs 3 axes, got 1"):
        plot.activations(Custom(), X, plt.gca())


def test_a_missing_matplotlib_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import nn; print('nn works'); from nn import plot"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    last = result.stderr.splitlines()[-1]
    assert "nn works" in result.stdout and last.startswith("ImportError") and "gradlet[plot]" in last


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_a_colour_bar_goes_when_its_axes_are_cleared_and_takes_its_room_once(layout):
    model, (figure, ax) = linear([[1, 0]], [0]), plt.subplots(layout=layout)
    boxes = set()
    for draw in plot.network, plot.weights, lambda model, ax: plot.decision_boundary(model, X, RIGHT, ax):
        for _ in range(2):
            ax.clear()
            draw(model, ax)
            assert (len(figure.axes), len(ax.child_axes)) == (1, 1)
            boxes.add(ax.get_position().bounds)
    figure.draw_without_rendering()
    bar = ax.child_axes[0].get_tightbbox()
    assert len(boxes) == 1 and ax.bbox.x1 < bar.x0 < bar.x1 < figure.bbox.x1
    ax.clear()
    assert not ax.child_axes
