import math
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Value, grad, jit
from nn import prediction

X = np.random.default_rng(0).integers(0, 2, (70, 3)).astype(float)


def by_hand(model, X):
    return np.array([[y.data for y in np.atleast_1d(model(row))] for row in X.tolist()])


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("rows", [0, 1, 2, 70])
def test_predictions_are_the_outputs_a_row_each(rows, outputs):
    model = nn.MLP(3, [4, outputs], "tanh", seed=0)
    got = model.predict(X[:rows])
    assert (got.shape, got.dtype) == ((rows,) if outputs == 1 else (rows, outputs), float)
    np.testing.assert_allclose(got.ravel(), by_hand(model, X[:rows]).ravel(), atol=1e-12)


def test_any_table_of_numbers_gives_the_same_predictions():
    model = nn.MLP(3, [4, 2], "tanh", seed=0)
    kinds = [bool, np.uint8, np.int64, np.float16, np.float32, np.longdouble, ">f8", object]
    others = [X.tolist(), np.asfortranarray(X), X[::-1].copy()[::-1], pd.DataFrame(X).astype("Int64")]
    for table in [*(X.astype(kind) for kind in kinds), *others]:
        np.testing.assert_allclose(model.predict(table), by_hand(model, X), atol=1e-12)
        np.testing.assert_allclose(model.predict(table[:1]), by_hand(model, X[:1]), atol=1e-12)


def test_single_rows_are_compiled_once_there_have_been_many():
    model = nn.MLP(3, [4, 2], "tanh", seed=0)
    want = by_hand(model, X)
    with mock.patch.object(prediction, "_eagerly", wraps=prediction._eagerly) as eagerly:
        np.testing.assert_allclose([model.predict([row])[0] for row in X], want, atol=1e-12)
    assert eagerly.call_count == 24


def test_a_flat_row_is_refused_with_the_way_to_write_it():
    with pytest.raises(ValueError, match=r"predict takes rows.*takes 3 inputs, got 1.*predict\(\[x\]\)"):
        nn.MLP(3, [1]).predict([1, 2, 3])


def test_predictions_follow_every_change_to_the_model():
    class Scaled(nn.Module):
        def __init__(self):
            self.net, self.scale, self.squash = nn.MLP(3, [4, 1], seed=0), 2.0, False

        def forward(self, x):
            y = self.net(x) * self.scale
            return y.tanh() if self.squash else y

    model = Scaled()
    for change in [
        lambda: setattr(model, "scale", -3.0),
        lambda: setattr(model, "squash", True),
        lambda: setattr(model.net.layers[1].neurons[0].b, "data", 0.5),
        lambda: setattr(model.net.layers[0], "activation", "gelu"),
        lambda: model.net.layers.__setitem__(0, nn.Layer(3, 4, "tanh", seed=1)),
    ]:
        before = model.predict(X)
        change()
        assert not np.allclose(model.predict(X), before)
        np.testing.assert_allclose(model.predict(X), by_hand(model, X)[:, 0], atol=1e-12)


def test_a_branching_model_predicts_eagerly_with_one_warning_at_the_callers_line():
    class Branching(nn.Module):
        def forward(self, x):
            return x[0] if x[1] > 0 else -1

    with pytest.warns(RuntimeWarning, match=r"`return x\[0\] if x\[1\] > 0 else -1`") as caught:
        assert Branching().predict([[2, 1], [2, 0]]).tolist() == [2, -1]
    assert [warning.filename for warning in caught] == [__file__]


def test_predictions_keep_their_graph_for_values_and_inside_a_transform():
    model, x = nn.Neuron(1, None, init=3), Value(2)
    model.predict([[x], [1]]).sum().backward()
    assert (x.grad, model.w[0].grad) == (3, 3)
    assert grad(lambda s: s * model.predict([1, 2]).sum())(1.0).data == 9


@pytest.mark.parametrize(
    ("output", "outputs", "y", "want"),
    [
        ("sigmoid", [-2, 0.1, 3, -0.1], [0, 1, 1, 1], 0.75),
        ("sigmoid", [-2, 0.1, 3, -0.1], [[False], [True], [True], [False]], 1),
        ("tanh", [-0.1, 0.1, 2, 2], [-1, 1, 1, -1], 0.75),
        ("softmax", [[1, 2, 0], [3, 2, 0]], [1, 2], 0.5),
        ("linear", [[1, 2, 0], [3, 2, 0]], [[0, 1, 0], [1, 0, 0]], 1),
        ("sigmoid", [[1, 2], [-3, 2]], [[1, 1], [1, 1]], 0.75),
        (lambda z: z * math.nan, [[1, 2], [3, 2]], [0, 0], 0),
    ],
)
def test_accuracy_reads_the_outputs_as_their_kind_asks(output, outputs, y, want):
    assert nn.accuracy(nn.Sequential(output), outputs, y) == want


@pytest.mark.parametrize(
    ("outputs", "threshold"),
    [([0.1, 0.4, 0.9, 1.1], 0.5), ([-5, -3, 0.2, 7], 0), ([-0.2, -0.1, 0.1, 0.3], 0)],
)
def test_accuracy_asks_for_a_threshold_that_nothing_gives(outputs, threshold):
    with pytest.raises(ValueError, match="threshold=0 if the output is a logit"):
        nn.accuracy(nn.Sequential(), outputs, [0, 0, 1, 1])
    assert nn.accuracy(nn.Sequential(), outputs, [0, 0, 1, 1], threshold) == 1


def test_accuracy_takes_a_threshold():
    assert nn.accuracy(nn.Sequential(), [0.6, 0.7, 0.9], [0, 0, 1], threshold=0.8) == 1


@pytest.mark.parametrize(
    ("outputs", "y", "message"),
    [
        ([1, 2], [0, 2], "has 2 in row 1"),
        ([[1, 2], [2, 1]], [0.5, 1], "has 0.5 in row 0"),
        ([[1, 2]], [[0, 0, 1]], "3 columns, but the model has 2"),
        ([1, 2], [1], "2 rows, but y has 1"),
    ],
)
def test_accuracy_refuses_targets_that_are_not_the_models_classes(outputs, y, message):
    with pytest.raises(ValueError, match=message):
        nn.accuracy(nn.Sequential(), outputs, y)


@pytest.mark.parametrize(("loss", "bias"), [(nn.binary_cross_entropy_with_logits, 0), (nn.mse, 0.5)])
def test_accuracy_reads_a_linear_output_as_fit_trained_it(loss, bias, tmp_path):
    model, X, y = nn.MLP(1, [1], init=0.3, bias_init=bias), [[-1], [1]], [0, 1]
    nn.fit(model, X, y, loss=loss, epochs=1)
    nn.save(tmp_path / "model", model)
    assert nn.accuracy(model, X, y) == nn.accuracy(nn.load(tmp_path / "model"), X, y) == 1


def test_a_module_that_keeps_its_input_gains_no_weights():
    class Remembering(nn.Module):
        def __init__(self):
            self.w = Value(2.0)

        def forward(self, x):
            self.last = x
            return self.w * x[0]

    model = Remembering()
    nn.fit(model, [1, 2], [1, 2], epochs=1, compile=False)
    model.predict([[3]])
    assert len(model.parameters()) == 1


def test_predict_follows_every_way_of_writing_a_weight():
    model, rows = nn.Linear(2, 1, bias=False, init=1), np.eye(2)
    optimizer = nn.SGD(model.parameters(), 0.1)

    def step():
        model([1, 2])[0].backward()
        optimizer.step()

    for write in (
        lambda: setattr(model.weight[0, 1], "data", 3),
        lambda: model.load_state_dict({"weight": [[4, 5]]}),
        lambda: nn.fit(model, rows, [0, 0], optimizer=optimizer, epochs=1),
        step,
        *[jit(step)] * 2,
    ):
        before = model.predict(rows)
        write()
        assert before.tolist() != model.predict(rows).tolist() == model.weight.data[0].tolist()
