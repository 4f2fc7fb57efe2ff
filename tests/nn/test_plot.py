"""Each picture is checked by what it puts on the axes."""

import io
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.contour import ContourSet

import nn
from autograd import Value, dot
from nn import plot

X = np.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0], [0.8, 0.0]])
RIGHT = (X[:, 0] > 0).astype(int)


@pytest.fixture(autouse=True)
def rendered_but_never_shown(monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda *args, **kwargs: pytest.fail("show was called"))
    yield
    figures = list(map(plt.figure, plt.get_fignums()))
    plt.close("all")
    for figure in figures:
        figure.savefig(io.BytesIO(), format="raw", dpi=30)


def linear(weight, bias, output=None):
    model = nn.MLP(len(weight[0]), [len(weight)], output=output)
    model.load_state_dict({"layers.0.weight": weight, "layers.0.bias": bias})
    return model


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def cells(ax):
    return np.asarray(ax.images[0].get_array())


def contours(ax, filled):
    return [each for each in ax.collections if isinstance(each, ContourSet) and each.filled == filled]


def scatters(ax):
    return [each for each in ax.collections if not isinstance(each, ContourSet)]


def is_tint_of(pale, full):
    pale, full = 1 - np.array(pale[:3]), 1 - np.array(full[:3])
    return pale.any() and np.allclose(pale / pale.sum(), full / full.sum(), atol=0.02)


class Custom(nn.Module):
    def __init__(self):
        self.first, self.second = nn.Layer(2, 3, None, seed=0), nn.Layer(3, 1, None, seed=1)

    def forward(self, x):
        return self.second([z.sin() for z in self.first(x)])


class Line(nn.Module):
    def __init__(self):
        self.slopes, self.offset = [Value(1.0), Value(-2.0)], Value(0.5)

    def forward(self, x):
        return dot(x, self.slopes) + self.offset


def test_history_draws_training_and_validation_by_epoch():
    ax = plot.history(nn.History(loss=[3.0, 2.0], val_loss=[4.0, 2.5]))
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 3], [2, 2]], [[1, 4], [2, 2.5]]]
    assert legend(ax) == ["training", "validation"]


def test_history_gives_each_run_a_name_and_a_colour():
    run = nn.History(loss=[1.0], val_loss=[2.0], accuracy=[0.5], val_accuracy=[0.25])
    ax = plot.history({"relu": run, 0.1: run}, metric="accuracy")
    colours = [line.get_color() for line in ax.lines]
    assert colours[0] == colours[1] != colours[2] == colours[3]
    assert [line.get_ydata()[0] for line in ax.lines[:4]] == [0.5, 0.25, 0.5, 0.25]
    assert legend(ax) == ["relu", "0.1", "validation"]
    assert legend(plot.history([run, run]))[:2] == ["run 1", "run 2"]


@pytest.mark.parametrize(
    ("loss", "scale"), [([1, 0.001], "log"), ([1, 0.5], "linear"), ([1, 0], "linear"), ([1, -9], "linear")]
)
def test_history_uses_a_log_scale_only_where_it_helps(loss, scale):
    assert plot.history(nn.History(loss=loss)).get_yscale() == scale


@pytest.mark.parametrize(
    ("model", "y", "threshold"),
    [
        (linear([[4, 0]], [-1], "sigmoid"), RIGHT, None),
        (linear([[4, 0]], [-1], "sigmoid"), RIGHT.astype(bool)[:, None], None),
        (linear([[4, 0]], [-1]), RIGHT.tolist(), None),
        (linear([[0.4, 0]], [-0.1]), 2 * RIGHT - 1, None),
        (linear([[0.4, 0]], [0.4]), RIGHT, None),
        (linear([[4, 0]], [1]), RIGHT, 2.0),
        (linear([[0, 0], [4, 0]], [0, -1], "softmax"), np.eye(2)[RIGHT], None),
    ],
    ids=["probability", "column of bools", "logit", "signs", "estimate", "threshold", "one-hot"],
)
def test_the_boundary_is_where_accuracy_changes_its_answer(model, y, threshold):
    ax = plot.decision_boundary(model, X.tolist(), y, threshold=threshold)
    assert contours(ax, filled=False)[0].get_paths()[0].vertices[:, 0] == pytest.approx(0.25, abs=1e-3)
    assert nn.accuracy(model, [[0.24, 0], [0.26, 0], *X], np.asarray(y)[[0, 2, *range(5)]], threshold) == 1
    assert [each.get_offsets().tolist() for each in scatters(ax)] == [X[:2].tolist(), X[2:].tolist()]


def test_two_classes_lie_on_shades_of_their_own_colour():
    ax = plot.decision_boundary(linear([[4, 0]], [0], "sigmoid"), X, RIGHT)
    shades = ax.images[0].to_rgba(cells(ax))
    for shade, points in zip((shades[0, 0], shades[0, -1]), scatters(ax), strict=True):
        assert is_tint_of(shade, points.get_facecolor()[0])


def test_many_classes_lie_in_regions_of_their_own_colour_even_if_one_is_absent():
    angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    ax = plot.decision_boundary(linear(points, np.zeros(10)), points[1:], range(1, 10))
    for point, region, marks in zip(points, contours(ax, filled=True), scatters(ax), strict=True):
        assert region.get_paths()[0].contains_point(point / 2)
        assert is_tint_of(region.get_facecolor()[0], marks.get_facecolor()[0])
    assert scatters(ax)[3].get_offsets().tolist() == [points[3].tolist()]
    assert len({tuple(marks.get_facecolor()[0]) for marks in scatters(ax)}) == 10


def test_a_data_frame_names_the_axes_of_any_module():
    frame = pd.DataFrame(X, columns=["length", "width"], index=range(5, 10))
    ax = plot.decision_boundary(Custom(), frame, pd.Series(2 * RIGHT - 1, frame.index))
    assert (ax.get_xlabel(), ax.get_ylabel(), legend(ax)) == ("length", "width", ["-1", "1"])


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_constant_model_on_one_point_has_no_boundary(outputs):
    assert not contours(plot.decision_boundary(nn.MLP(2, [outputs], init="zeros"), [[1, 1]], [0]), False)


def test_network_shows_sign_by_colour_and_size_by_width():
    ax = plot.network(linear([[3, -1], [-2, 0.5]], [1, -1]))
    edges = ax.collections[0]
    ends = [segment[:, 1].tolist() for segment in edges.get_segments()]
    assert edges.get_array().tolist() == [0.5, -1, -2, 3]
    assert ends == [[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]]
    assert (np.diff(edges.get_linewidths()) > 0).all()
    for colours, signs in (
        (edges.to_rgba(edges.get_array()), [1, -1, -1, 1]),
        (
            ax.collections[-1].get_facecolor(),
            [1, -1],
        ),
    ):
        assert np.sign(colours[:, 2] - colours[:, 0]).tolist() == signs


def test_network_draws_the_ends_of_a_wide_layer_and_states_its_width():
    model = nn.MLP(100, [3], seed=0)
    ax = plot.network(model, max_units=4)
    kept = model.state_dict()["layers.0.weight"][:, [0, 1, 98, 99]]
    assert sorted(ax.collections[0].get_array()) == sorted(kept.flat)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["input\n100", "output\n3"]


@pytest.mark.parametrize(
    ("model", "edges"),
    [(nn.Neuron(3), 3), (nn.Sequential(nn.Layer(2, 3), "tanh", nn.MLP(3, [2, 1])), 14), (Custom(), 9)],
)
def test_network_draws_any_chain_of_layers(model, edges):
    assert len(plot.network(model).collections[0].get_segments()) == edges


def test_weights_draws_each_matrix_with_its_statistics():
    (ax,) = plot.weights(linear([[1, 3], [-1, 5]], [0, 0]))
    assert cells(ax).tolist() == [[1, 3], [-1, 5]]
    assert ax.get_title() == "layers.0.weight\nmean 2, sd 2.2\nfrom -1 to 5"
    assert ax.images[0].get_clim() == (-5, 5)


def test_weights_draws_biases_on_request_and_the_weights_of_any_module():
    assert cells(*plot.weights(linear([[1], [2]], [3, 4]), names="layers.0.bias")).tolist() == [[3, 4]]
    assert [cells(ax).tolist() for ax in plot.weights(Line())] == [[[1, -2]], [[0.5]]]
    assert len(plot.weights(nn.MLP(2, [2] * 7))) == 7


def test_a_weight_that_is_not_finite_is_black_and_leaves_the_scale_alone():
    model = linear([[np.nan, 2, np.inf]], [0])
    image = plot.weights(model)[0].images[0]
    assert image.get_clim() == plot.network(model).collections[0].get_clim() == (-2, 2)
    assert image.to_rgba(image.get_array())[0, 0].tolist() == [*to_rgb("black"), 1]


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


def test_activation_functions_stand_beside_their_derivatives():
    scale = Value(3.0)
    values, slopes = plot.activation_functions(["tanh", lambda z: scale * z * z], limit=2)
    z = values.lines[0].get_xdata()
    curves = [line.get_ydata() for line in [*values.lines, *slopes.lines]]
    assert np.array(curves) == pytest.approx(np.array([np.tanh(z), 3 * z * z, np.cosh(z) ** -2, 6 * z]))
    assert (z[0], z[-1], scale.grad) == (-2, 2, 0)
    assert {"relu", "tanh", "sigmoid"} < set(legend(plot.activation_functions()[0]))
    assert legend(plot.activation_functions("gelu")[0]) == ["gelu"]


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
        (lambda: plot.history([0.3, 0.2]), TypeError, "History that fit returns"),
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
