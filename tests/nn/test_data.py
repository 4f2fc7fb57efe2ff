import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nn

RNG = np.random.default_rng(0)
X, LABELS, CLASSES = RNG.integers(0, 2, (12, 3)).astype(float), RNG.integers(0, 2, 12), np.arange(12) % 3
INDEX = RNG.permutation(12)


@pytest.fixture(params=[True, False], ids=["compiled", "eager"])
def compile(request):
    return request.param


def network(outputs=1):
    return nn.MLP(3, [2, outputs], "tanh", "sigmoid" if outputs == 1 else "softmax", seed=0)


def weights(model):
    return [weight.data for weight in model.parameters()]


def trained(X, y, outputs=1, **options):
    model = network(outputs)
    nn.fit(model, X, y, epochs=1, batch_size=5, seed=0, **options)
    return weights(model)


def changed(array, where, item):
    array = np.array(array, dtype=float if isinstance(item, float) else object)
    array[where] = item
    return array


def test_inputs_in_any_form_give_the_same_weights(compile):
    frozen = X.copy()
    frozen.flags.writeable = False
    kinds = [bool, np.int8, np.uint64, np.float16, np.float32, np.longdouble, ">f8", object]
    forms = [
        *(X.astype(kind) for kind in kinds),
        X.tolist(),
        tuple(map(tuple, X)),
        list(X),
        frozen,
        np.asfortranarray(X),
        X.repeat(2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
        np.ma.masked_array(X),
        sparse.csr_matrix(X).todense(),
        pd.DataFrame(X, index=INDEX, columns=["filled", "toarray", "shape"]),
        pd.DataFrame(X).astype({0: "Int64", 1: "boolean", 2: "Float32"}),
        pd.DataFrame(X).astype({0: bool, 1: "category"}),
    ]
    want = trained(X, LABELS, compile=compile)
    assert [k for k, form in enumerate(forms) if trained(form, LABELS, compile=compile) != want] == []


def test_targets_in_any_form_give_the_same_weights(compile):
    series = pd.Series(LABELS, index=INDEX)
    labels = [LABELS[:, None], LABELS == 1, LABELS.tolist(), series, series.to_frame()]
    labels += [series.astype(kind) for kind in ("boolean", "Int8", "category")]
    want = trained(X, LABELS, compile=compile)
    assert all(trained(X, y, compile=compile) == want for y in labels)
    want = pytest.approx(trained(X, CLASSES, 3, compile=compile), abs=1e-12)
    for y in CLASSES[:, None] * 1.0, np.eye(3)[CLASSES], np.eye(3)[CLASSES].tolist(), pd.get_dummies(CLASSES):
        assert trained(X, y, 3, compile=compile) == want


def test_fit_leaves_the_users_arrays_alone(compile):
    arrays = X.copy(), LABELS * 1.0, np.arange(12.0)
    trained(*arrays[:2], sample_weight=arrays[2], validation=0.25, compile=compile)
    np.testing.assert_equal(arrays, (X, LABELS, np.arange(12)))


BAD = {
    "nan": ({"X": changed(X, (7, 2), np.nan)}, "X must be finite, but has nan in row 7, column 2"),
    "inf": ({"y": changed(LABELS, 3, np.inf)}, "y must be finite, but has inf in row 3"),
    "too large": ({"X": changed(X, (7, 2), 1e300), "dtype": "float32"}, "fit in float32.*row 7"),
    "huge integer": ({"X": changed(X, (7, 2), 10**400)}, "X has a number too large"),
    "none": ({"X": changed(X, (7, 2), None).tolist()}, "None in row 7, column 2"),
    "missing": ({"X": pd.DataFrame(changed(X, (7, 2), np.nan)).astype("Int64")}, "row 7, column 2"),
    "masked": ({"X": np.ma.masked_array(X, changed(X * 0, (7, 2), 1.0))}, "row 7, column 2"),
    "one string": ({"X": changed(X, (7, 2), "1").tolist()}, "'1' in row 7, column 2"),
    "text": ({"y": ["cat", "dog"] * 6}, "'cat' in row 0.*nn.sklearn"),
    "complex": ({"X": X * 1j}, "real numbers"),
    "dates": ({"X": X.astype(int).astype("M8[D]")}, "real numbers"),
    "sparse": ({"X": sparse.csr_array(X)}, "toarray"),
    "ragged": ({"X": [*X[:11].tolist(), [1, 2]]}, "row 11 has 2"),
    "images": ({"X": X[:, :, None]}, r"flat row, got shape \(3, 1\)"),
    "narrow": ({"X": X[:, :2]}, "takes 3 inputs, got 2"),
    "lengths": ({"y": LABELS[1:]}, "12 rows, but y has 11"),
    "no rows": ({"X": [], "y": []}, "no rows"),
    "signs": ({"y": LABELS * 2 - 1}, r"row \d+: .*from 0 to 1, got -1"),
    "last label": ({"y": changed(LABELS, 11, 2.0)}, "row 11: .*got 2"),
    "class": ({"model": 3, "y": changed(CLASSES, 11, 5.0)}, "row 11: .*from 0 to 2, got 5"),
    "mse on classes": ({"model": 3, "y": CLASSES, "loss": nn.mse}, 'output="softmax"'),
    "validation label": ({"validation": (X, changed(LABELS, 4, 2.0))}, "validation row 4"),
    "validation width": ({"validation": (X[:, :2], LABELS)}, "validation X has 2"),
    "validation kind": ({"validation": "half"}, "fraction or a pair"),
    "none held out": ({"validation": 0.01}, "no rows on one side"),
    "all held out": ({"validation": 0.99}, "no rows on one side"),
    "weights' length": ({"sample_weight": [1, 2]}, "each of 12 rows"),
    "negative weight": ({"sample_weight": changed(LABELS, 5, -1.0)}, "row 5"),
    "zero weights": ({"sample_weight": np.zeros(12)}, "zero for all"),
    "epochs": ({"epochs": 2.5}, "epochs"),
    "batch": ({"batch_size": 0}, "batch_size"),
    "patience": ({"patience": 0}, "patience"),
    "target": ({"target_loss": np.nan}, "target_loss"),
    "dtype": ({"dtype": "float16"}, "dtype"),
    "vector loss": ({"loss": lambda y, t: [y, y]}, "one number for a row"),
    "other weights": ({"optimizer": nn.SGD(network().parameters())}, "not this model's"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_named_and_leaves_the_model_and_optimiser_untouched(compile, case):
    options, message = BAD[case]
    model = network(options.get("model", 1))
    optimizer, before = nn.Adam(model.parameters()), weights(model)
    usual = {"X": X, "y": LABELS, "optimizer": optimizer, "batch_size": 5, "shuffle": False}
    with pytest.raises(ValueError, match=message):
        nn.fit(**usual | options | {"model": model}, compile=compile)
    assert (weights(model), optimizer.steps, optimizer.state) == (before, 0, {})


def test_cross_entropy_on_logits_points_to_its_twin(compile):
    with pytest.raises(ValueError, match="cross_entropy_with_logits"):
        nn.fit(nn.MLP(3, [3], seed=0), X, CLASSES, loss=nn.cross_entropy, compile=compile)


@pytest.mark.parametrize("option", [{"loss": "mse"}, {"optimizer": nn.Adam}, {"callback": 1}, {"model": abs}])
def test_an_argument_of_the_wrong_kind_is_named(option):
    with pytest.raises(TypeError, match=next(iter(option))):
        nn.fit(**{"model": network(), "X": X, "y": LABELS} | option)
