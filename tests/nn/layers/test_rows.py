"""What the layers take and give, and what they say to a row that does not fit."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Value, grad, jit, total
from autograd.engine.graph import nodes, operands_of

IMAGE = np.arange(16.0).reshape(1, 4, 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Dropout(1), "p must be .* less than 1, got 1"),
        (lambda: nn.Dropout(-0.1), "p must be .*at least 0"),
        (lambda: nn.MLP(2, [1], dropout=1.5), "dropout must be"),
        (lambda: nn.LayerNorm(0), "width must be"),
        (lambda: nn.BatchNorm(2, momentum=2), "momentum must be from 0 to 1"),
        (lambda: nn.Conv2d(1, 1, 0), "kernel_size must be"),
        (lambda: nn.Conv2d(1, 1, 2, stride=(1, 0)), "stride must be"),
        (lambda: nn.Conv2d(1, 1, 2, padding="full"), "padding must be a whole number"),
        (lambda: nn.Conv2d(1, 1, 2, 2, "same"), "needs a stride of 1"),
        (lambda: nn.MaxPool2d(2, 0), "stride must be"),
        (lambda: nn.Linear(3, 2)([1, 2]), "Linear takes 3 inputs, got 2"),
        (lambda: nn.Linear(3, 2)(IMAGE), r"3 inputs along the last axis, got shape \(1, 4, 4\)"),
        (lambda: nn.BatchNorm(2)(IMAGE), r"image of shape \(2, height, width\), got \(1, 4, 4\)"),
        (lambda: nn.BatchNorm(2)(np.ones((2, 2))), r"flat row, or an image .* got \(2, 2\)"),
        (lambda: nn.GRU(1, 3)([[1]], [0, 0]), r"GRU takes a state of shape \(3,\), got \(2,\)"),
        (lambda: nn.Noise()((2, -1)), "each length of a Noise's shape"),
        (lambda: nn.MaxPool2d((2, 2, 2)), "kernel_size must be"),
        (lambda: nn.Conv2d(1, 1, 7, padding=1)(IMAGE), "kernel of 7 x 7 is larger than its image.* 6 x 6"),
        (lambda: nn.MaxPool2d((2, 5))(IMAGE), "MaxPool2d's kernel of 2 x 5 is larger"),
        (lambda: nn.Conv2d(3, 1, 2)(IMAGE), r"shape \(3, height, width\), got \(1, 4, 4\)"),
        (lambda: nn.MaxPool2d(2)(IMAGE[0]), r"shape \(channels, height, width\), got \(4, 4\)"),
        (lambda: nn.LSTM(2, 3)([1, 2]), r"shape \(steps, 2\), got \(2,\)"),
        (lambda: nn.LSTM(2, 3)(np.empty((0, 2))), r"shape \(steps, 2\), got \(0, 2\)"),
        (lambda: nn.LSTM(2, 3)([[1, 2], [3]]), "rectangular"),
        (lambda: nn.LayerNorm(3)([1, 2]), "LayerNorm takes 3 inputs, got 2"),
        (lambda: nn.BatchNorm(3)([1, 2]), "BatchNorm takes 3 inputs, got 2"),
        (lambda: nn.Layer(1, 2)(IMAGE), r"got shape \(1, 4, 4\). Put a Flatten"),
    ],
)
def test_a_bad_size_rate_or_shape_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    "model", [nn.MLP(2, [1]), nn.Neuron(2), nn.LayerNorm(2), nn.Embedding(9, 1)], ids=repr
)
@pytest.mark.parametrize(
    "x", [pd.DataFrame([[5.0, 6.0]]), pd.DataFrame({"a": [5], "b": [6]}), {0: 5.0, 1: 6.0}, {5.0, 6.0}]
)
def test_a_row_that_would_give_its_labels_is_refused(model, x):
    for each in model, nn.Sequential("tanh", model):
        with pytest.raises(TypeError, match=r"got a (DataFrame|dict|set)"):
            each(x)


def test_a_users_module_is_not_given_numbered_columns_for_numbers():
    class Sum(nn.Module):
        def forward(self, x):
            return total(x)

    with pytest.raises(TypeError, match="DataFrame"):
        Sum()(pd.DataFrame([[5.0, 6.0]]))


def test_a_model_that_knows_its_columns_matches_a_row_by_name():
    model = nn.MLP(2, [1], seed=0)
    model._columns = ("a", "b")
    rows = [[5, 6], {"b": 6, "a": 5}, pd.Series({"b": 6, "a": 5}), pd.Series([5, 6])]
    assert len({model(x).data for x in rows}) == 1
    with pytest.raises(ValueError, match=r"trained on the columns \['a', 'b'\], got \['a', 'c'\]"):
        model({"a": 5, "c": 6})


def test_an_image_may_be_lists_or_an_array_of_any_type_or_values():
    model = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(1, 1, 2, seed=0), nn.Flatten())
    forms = [IMAGE, IMAGE.astype(np.uint8), IMAGE.astype(int).tolist(), np.vectorize(Value)(IMAGE)]
    assert len({model(x).data for x in forms}) == 1


def test_activations_keep_a_rows_shape_and_softmax_acts_along_the_last_axis():
    outputs = nn.Sequential("relu", "softmax")(IMAGE)
    assert outputs.shape == IMAGE.shape
    assert [y.data for y in outputs.sum(axis=2).flat] == pytest.approx([1] * 4)


def test_every_dot_of_a_padded_convolution_has_all_its_channels_weights():
    layer = nn.Conv2d(1, 1, 3, padding=1)
    dots = [operands_of(node) for node in nodes(layer(IMAGE).flat) if node.op == "dot"]
    assert [list(map(id, each[:9])) for each in dots] == [list(map(id, layer.weight.flat))] * 16
    assert [type(x) for x in dots[0][9:13]] == [float] * 4


def test_norms_stay_exact_far_from_0():
    X = 1e9 + np.array([[1.0, 3.0], [3.0, 1.0]])
    for layer in nn.LayerNorm(2, eps=0), nn.BatchNorm(2, eps=0).train():
        assert [[y.data for y in row] for row in nn.over_batch(layer, X)] == [[-1, 1], [1, -1]]


def every_layer():
    return nn.Sequential(
        nn.Conv2d(1, 2, 2, seed=0), "relu", nn.MaxPool2d(2), nn.Flatten(), nn.BatchNorm(2),
        nn.Dropout(0.2, seed=0), nn.LayerNorm(2), nn.Layer(2, 1, None, seed=0),
    )  # fmt: skip


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_computes_the_same_with_weights_of_its_own(duplicate):
    model = every_layer()
    twin = duplicate(model)
    assert twin(IMAGE).data == model(IMAGE).data
    assert set(twin.parameters() + twin.buffers()).isdisjoint(model.parameters() + model.buffers())


def test_each_layer_marks_its_nodes_for_pictures_to_fold():
    model = nn.Sequential(nn.Embedding(3, 2), nn.Dropout(), nn.LayerNorm(2)).train()
    outputs = [every_layer()(IMAGE), *model([1]), *nn.LSTM(1, 1)([[1]]).flat]
    tags = [node.place for node in nodes(outputs, leaves=False) if node.place]
    tags += [tag.parent for tag in tags if tag.parent]
    assert {tag.name for tag in tags if tag.layer} == {
        "BatchNorm", "Conv2d", "Dropout", "Embedding", "LSTM", "LayerNorm", "MaxPool2d",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("make", "shape"),
    [(every_layer, (3, 1, 4, 4)), (lambda: nn.Sequential(nn.LSTM(2, 3, seed=0), nn.Flatten()), (3, 4, 2))],
)
def test_compiled_inference_and_its_gradient_are_eagers(make, shape):
    model = make()
    slopes = grad(lambda x: total(np.ravel(model(x))) ** 2)
    compiled = jit(slopes)
    for x in np.random.default_rng(0).normal(size=shape):
        np.testing.assert_allclose(
            compiled(x).ravel(), [g.data for g in slopes(x).flat], rtol=1e-9, atol=1e-12
        )


def test_large_images_go_through_the_layers_whole_and_get_eagers_gradient():
    model = nn.Sequential(
        nn.Conv2d(2, 3, 2, padding="same", seed=0), "gelu", nn.BatchNorm(3), nn.MaxPool2d(3, 2), nn.Flatten(),
        nn.LayerNorm(75), nn.Linear(75, 70, seed=1), "softmax", nn.Layer(70, 1, "tanh", seed=2),
    )  # fmt: skip
    slopes, x = grad(model), np.random.default_rng(0).integers(0, 2, (2, 12, 12)).astype(float)  # with ties
    np.testing.assert_allclose(jit(slopes)(x), slopes(x).data, rtol=1e-9, atol=1e-12)
