import numpy as np
import pandas as pd
import pytest
from plotted import legend

import nn
from autograd import Value
from nn import plot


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
    "losses",
    [[3, 2.0], (Value(3), Value(2)), np.float32([3, 2]), np.array([[3], [2]]), pd.Series([3, 2], [7, 5])],
    ids=["list", "Values", "array", "column", "series"],
)
def test_history_takes_a_plain_list_of_losses(losses):
    ax = plot.history(losses)
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 3], [2, 2]]]
    assert ax.get_xlabel() == "step"


def test_history_takes_several_plain_lists():
    runs = {"a": [3, 2], "b": [5, 4]}
    for given in runs, pd.DataFrame(runs), [[3, 2], nn.History([5, 4])]:
        assert [list(line.get_ydata()) for line in plot.history(given).lines] == [[3, 2], [5, 4]]


def test_runs_joined_keep_each_figure_at_its_epoch():
    first, second = nn.History([4.0, 3.0]), nn.History([2.0], val_loss=[2.5])
    training, validation = plot.history(first + second).lines
    assert training.get_xydata().tolist() == [[1, 4], [2, 3], [3, 2]]
    np.testing.assert_array_equal(validation.get_xydata(), [[1, np.nan], [2, np.nan], [3, 2.5]])
    assert first == nn.History([4.0, 3.0]) and not (first + second).accuracy
