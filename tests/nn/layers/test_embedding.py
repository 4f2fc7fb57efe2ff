import numpy as np
import pytest

import nn

X = np.random.default_rng(0).integers(0, 9, (30, 3))


def language_model():
    return nn.Sequential(nn.Embedding(9, 4, seed=0), nn.MLP(12, [8, 9], "tanh", "softmax", seed=1))


def test_it_looks_up_rows_eagerly_and_compiled():
    table = nn.Embedding(9, 4, seed=0)
    want = table.state_dict()["weight"][X].reshape(30, 12)
    assert [x.data for x in table(X[0])] == want[0].tolist()
    np.testing.assert_array_equal(table.predict(X), want)


def test_it_trains_compiled_to_the_eager_weights():
    models = language_model(), language_model()
    for model, compile in zip(models, (True, False), strict=True):
        nn.fit(model, X, X[:, 1], epochs=3, batch_size=8, seed=0, compile=compile)
    np.testing.assert_allclose(*([p.data for p in model.parameters()] for model in models), rtol=0, atol=1e-9)


@pytest.mark.parametrize("index", [-1, 9, 2.5])
def test_an_index_outside_the_table_is_refused(index):
    rows = np.vstack([X, [0, index, 0]])
    with pytest.raises(ValueError, match=f"row 30: Embedding takes whole numbers from 0 to 8, got {index}"):
        nn.fit(language_model(), rows, np.zeros(31))
    with pytest.raises(ValueError, match="Embedding takes"):
        language_model().predict(rows)


@pytest.mark.parametrize("validation", [None, 0.3])
@pytest.mark.parametrize("batch", [1, 7, 30])
def test_plain_descent_on_a_long_table_reaches_the_eager_weights(batch, validation):
    models = [nn.Sequential(nn.Embedding(200, 3, seed=0), nn.Layer(9, 1, "tanh", seed=1)) for _ in range(2)]
    for model, compile in zip(models, (True, False), strict=True):
        options = {"epochs": 2, "batch_size": batch, "validation": validation, "seed": 0, "compile": compile}
        nn.fit(model, X, X[:, 1] / 9, optimizer=nn.SGD(model.parameters(), 0.1), **options)
    np.testing.assert_allclose(*([p.data for p in model.parameters()] for model in models), rtol=0, atol=1e-9)
