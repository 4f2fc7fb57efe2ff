import numpy as np
import pytest
from plotted import Custom, linear

import nn
from nn import plot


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
    assert [label.get_text() for label in ax.get_xticklabels()] == ["input\n100", "layer0\n3"]


@pytest.mark.parametrize(
    ("model", "edges"),
    [
        (nn.Neuron(3), 3),
        (nn.Sequential(nn.Layer(2, 3, None), "tanh", nn.MLP(3, [2, 1])), 14),
        (Custom(), 9),
        (nn.Linear(2, 3, bias=False), 6),
    ],
)
def test_network_draws_any_chain_of_layers(model, edges):
    assert len(plot.network(model).collections[0].get_segments()) == edges


def test_network_does_not_take_a_norm_for_a_neuron():
    model = nn.Sequential(nn.Layer(2, 3), nn.BatchNorm(3), nn.Dropout(), nn.Layer(3, 2), nn.LayerNorm(2))
    assert [label.get_text().split()[-1] for label in plot.network(model).get_xticklabels()] == [
        "2",
        "3",
        "2",
    ]
