import numpy as np
import pandas as pd
import pytest
from plotted import RIGHT, Custom, X, cells, contours, is_tint_of, legend, linear, scatters

import nn
from nn import plot


@pytest.mark.parametrize(
    ("model", "y", "threshold"),
    [
        (linear([[4, 0]], [-1], "sigmoid"), RIGHT, None),
        (linear([[4, 0]], [-1], "sigmoid"), RIGHT.astype(bool)[:, None], None),
        (linear([[4, 0]], [-1]), RIGHT.tolist(), 0),
        (linear([[0.4, 0]], [-0.1]), 2 * RIGHT - 1, None),
        (linear([[0.4, 0]], [0.4]), RIGHT, 0.5),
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


def test_an_unknown_threshold_gets_a_labelled_line_for_each_reading():
    (lines,) = contours(plot.decision_boundary(linear([[1, 0]], [0]), X, RIGHT), filled=False)
    assert [text.get_text() for text in lines.labelTexts] == ["0", "0.5"]
    assert [path.vertices[0, 0] for path in lines.get_paths()] == pytest.approx([0, 0.5], abs=1e-3)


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


def test_columns_in_another_order_are_matched_by_name():
    model = linear([[4, 0]], [-1], "sigmoid")
    model._columns = "a", "b"
    ax = plot.decision_boundary(model, pd.DataFrame(X[:, ::-1], columns=["b", "a"]), RIGHT)
    assert (ax.get_xlabel(), scatters(ax)[1].get_offsets().tolist()) == ("a", X[2:].tolist())
