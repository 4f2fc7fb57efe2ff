import numpy as np
from matplotlib.colors import to_rgb
from plotted import Line, cells, linear

import nn
from nn import plot


def test_weights_draws_each_matrix_with_its_statistics():
    (ax,) = plot.weights(linear([[1, 3], [-1, 5]], [0, 0]))
    assert cells(ax).tolist() == [[1, 3], [-1, 5]]
    assert ax.get_title() == "layer0.weight\nmean 2, sd 2.2\nfrom -1 to 5"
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


def test_weights_names_the_axes_for_each_kind_of_layer_and_draws_kernels_whole():
    model = nn.Sequential(nn.Embedding(3, 2), nn.Conv2d(2, 3, 2), nn.BatchNorm(2), nn.LSTM(1, 1))
    axes = plot.weights(model)
    names = ["Embedding_0.weight", "Conv2d_1.weight", "BatchNorm_2.weight", "LSTM_3.weight_ih_l0"]
    assert [ax.get_title().split()[0] for ax in axes] == [*names, "LSTM_3.weight_hh_l0"]
    assert [ax.get_ylabel() for ax in axes[:3]] == ["symbol", "output channel", ""]
    assert cells(axes[1])[4:6, 2:4].tolist() == model.state_dict()["1.weight"][2, 1].tolist()
    assert (axes[1].get_xlim(), axes[1].get_ylim()) == ((-0.5, 1.5), (2.5, -0.5))
