"""What a checkpoint knows of a model besides its weights."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import nn

RNG = np.random.default_rng(0)


def images(seed=0, stride=2):
    return nn.Sequential(
        nn.Conv2d(1, 2, (2, 3), stride, 1, seed=seed), "relu", nn.MaxPool2d((2, 1)), nn.Flatten(),
        nn.BatchNorm(6, 1e-3, 0.5), nn.Dropout(0.25, seed), nn.LayerNorm(6, 1e-2),
        nn.Sequential(nn.MLP(6, [4, 3], "gelu", seed=seed, dropout=0.1), "softmax"),
        nn.Neuron(3, "tanh", seed=seed),
    )  # fmt: skip


def twice():
    layer = nn.Layer(2, 2, "tanh", seed=0)
    return nn.Sequential(layer, layer)


def outputs(model, X):
    return [y.data for y in np.ravel(nn.over_batch(model, X))]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    ("make", "X"),
    [
        (images, RNG.normal(size=(3, 1, 4, 5))),
        (
            lambda: nn.Sequential(nn.LSTM(2, 3), nn.Flatten(), nn.Layer(6, 2, "softmax")),
            RNG.normal(size=(2, 2, 2)),
        ),
        (lambda: nn.Sequential(nn.Embedding(5, 2), nn.MLP(4, [3, 1])), [[0, 4], [2, 2]]),
        (lambda: nn.MLP(2, [9, 1], dropout=0.5), [[1, 2], [3, 4]]),
        (lambda: nn.BatchNorm(2), [[1, 2], [3, 5]]),
        (twice, [[1, 2]]),
        (lambda: nn.Sequential(nn.GRU(2, 3), nn.Linear(3, 2), nn.Linear(2, 2, False)), [[[1, 2], [3, 4]]]),
        (
            lambda: nn.Sequential(nn.Conv2d(1, 2, 2, padding="same"), nn.BatchNorm(2), nn.MaxPool2d(2, 1)),
            RNG.normal(size=(2, 1, 3, 3)),
        ),
    ],
)
def test_built_in_layers_are_rebuilt_whole_and_go_on_as_they_would_have(path, make, X):
    model = make().train()
    nn.over_batch(model, X)
    nn.save(path, model)
    loaded = nn.load(path)
    assert (repr(loaded), len(loaded.parameters())) == (repr(model), len(model.parameters()))
    assert outputs(loaded, X) == outputs(model.eval(), X)
    assert outputs(loaded.train(), X) == outputs(model.train(), X)
    np.testing.assert_equal(loaded.state_dict(), model.state_dict())


def test_a_file_of_every_kind_of_setting_still_loads():
    model = nn.load(Path(__file__).with_name("layers.safetensors"))
    assert (repr(model), model._columns) == (repr(images()), ("a", 1))
    X = np.cos(np.arange(40)).reshape(2, 1, 4, 5)
    when_saved = [-0.51014589030087, -0.46293752200413363, -0.5765240716507278, 0.14390886782183096]
    assert outputs(model, X) + outputs(model.train(), X) == pytest.approx(when_saved, rel=1e-12)


def test_column_names_come_back(path):
    model = nn.MLP(3, [1])
    model._columns = ("größe", np.int64(7), ("a", "b"))
    nn.save(path, model)
    assert nn.load(path)._columns == nn.load(path, nn.MLP(3, [1]))._columns == model._columns


@pytest.mark.parametrize("step", [np.sin, type("Own", (nn.Flatten,), {})(), nn.Module()])
def test_a_sequential_with_a_users_step_loads_only_into_a_model(path, step):
    nn.save(path, nn.Sequential(nn.Layer(1, 1, init=5), step))
    with pytest.raises(ValueError, match=r"call load\(path, model\)"):
        nn.load(path)
    assert nn.load(path, nn.Sequential(nn.Layer(1, 1), step)).parameters()[0].data == 5


def untied():
    return nn.Sequential(nn.Layer(2, 2, "tanh", seed=1), nn.Layer(2, 2, "tanh", seed=2))


@pytest.mark.parametrize(
    ("saved", "given", "message"),
    [
        (
            nn.MLP(2, [3, 1], "tanh"),
            nn.MLP(2, [3, 1]),
            "activation of layers.0 is tanh in the file, but relu",
        ),
        (nn.MLP(2, [3, 1], np.sin), nn.MLP(2, [3, 1]), "is a function in the file"),
        (nn.MaxPool2d(2, 1), nn.MaxPool2d(2), "stride"),
        (nn.Sequential(nn.Linear(1, 2), "softmax"), nn.Sequential(nn.Linear(1, 2)), "softmax in the file"),
        (images(), images(1, stride=1), r"stride of 0 is \[2, 2\]"),
        (untied(), twice(), "not tied as this model's"),
        (twice(), untied(), "not tied as this model's"),
    ],
    ids=["activation", "function", "pool", "last step", "stride", "untied", "tied"],
)
def test_a_model_that_would_compute_something_else_is_refused_untouched(path, saved, given, message):
    nn.save(path, saved)
    before = given.state_dict()
    with pytest.raises(ValueError, match=message):
        nn.load(path, given)
    np.testing.assert_equal(given.state_dict(), before)


def test_the_first_files_activations_are_compared_too():
    with pytest.raises(ValueError, match="relu in the file, but tanh"):
        nn.load(Path(__file__).with_name("version1.safetensors"), nn.MLP(2, [2, 1], "tanh"))


def test_another_rate_of_dropout_or_spelling_of_linear_is_no_obstacle(path):
    nn.save(path, nn.MLP(2, [3, 1], output="linear", dropout=0.5))
    assert nn.load(path, nn.MLP(2, [3, 1], dropout=0.1)).dropout.p == 0.1
    assert nn.load(path, nn.MLP(2, [3, 1])).dropout is None


def test_bare_untied_weights_do_not_load_into_a_tied_model(path):
    safetensors.numpy.save_file(untied().state_dict(), path)
    with pytest.raises(ValueError, match=r"ties 1.weight to 0.weight"):
        nn.load(path, twice())


def test_bfloat16_is_named(path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(2))
    with pytest.raises(ValueError, match="w has type bfloat16"):
        nn.load(path)


def test_a_read_only_file_is_not_replaced(path):
    path.write_text("precious")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"model\.safetensors"):
        nn.save(path, twice())
    assert path.read_text() == "precious"


def test_a_schedule_resumes_at_its_step_and_must_be_given_again(path):
    model = twice()
    optimizer, resumed = (nn.SGD(model.parameters(), lambda step: 1 / step) for _ in range(2))
    model([1, 2])[0].backward()
    optimizer.step()
    nn.save(path, model, optimizer)
    nn.load(path, model, resumed)
    assert (resumed.lr, resumed.scheduled) == (0.5, True)
    with pytest.raises(ValueError, match="function of the step"):
        nn.load(path, model, nn.SGD(model.parameters()))


def test_a_saved_model_opens_even_if_its_constructor_would_now_refuse_it(path):
    model = nn.Sequential(nn.Layer(2, 1, None), "sigmoid")
    model.steps[0].activation = "relu"
    nn.save(path, model)
    assert repr(nn.load(path)) == repr(model)
