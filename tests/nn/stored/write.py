"""Writes what people store, with whichever release is on the path: `python write.py FOLDER`.

Beside each object go its predictions, and those after `trained_on`, as that release computed them.
"""

import pickle
import sys
from pathlib import Path

import joblib
import numpy as np

import nn
from autograd import Value, gelu
from nn.sklearn import MLPClassifier, MLPRegressor

X = np.random.default_rng(0).normal(size=(12, 16))
Y = np.tanh(X[:, 0] - X[:, 1])
TOKENS = np.arange(24).reshape(12, 2) % 5


def rows_for(name):
    shapes = {"images": (12, 1, 4, 4), "recurrent": (12, 8, 2)}
    return TOKENS if name == "embedding" else X.reshape(shapes.get(name, X.shape))


def trained_on(name, model, optimizer):
    """The predictions after some steps of `fit`, and one by hand."""
    rows = rows_for(name)
    nn.fit(model, rows, Y, loss=nn.mse, optimizer=optimizer, epochs=2, batch_size=4, seed=0)
    optimizer.zero_grad()
    nn.mse(model(rows[0].tolist()), float(Y[0])).backward()
    optimizer.step()
    return model.predict(rows)


def models():
    def head(n_in):
        return nn.Layer(n_in, 1, None, seed=1)

    yield "neuron", nn.Neuron(16, "tanh", seed=0), nn.SGD, {"momentum": 0.9}
    yield "mlp", nn.MLP(16, [2, 1], activation="tanh", seed=0), nn.Adam, {}
    yield "sequential", nn.Sequential(nn.Layer(16, 2, None, seed=0), gelu, head(2)), nn.RMSprop, {}
    yield "embedding", nn.Sequential(nn.Embedding(5, 2, seed=0), head(4)), nn.AdamW, {}
    if hasattr(nn, "LSTM"):
        norms = nn.Layer(16, 3, None, seed=0), nn.BatchNorm(3), nn.Dropout(0.25, seed=0), nn.LayerNorm(3)
        yield "norms", nn.Sequential(*norms, head(3)), nn.Adam, {"amsgrad": True}
        images = nn.Conv2d(1, 2, 3, seed=0), "relu", nn.MaxPool2d(2), nn.Flatten()
        yield "images", nn.Sequential(*images, head(2)), nn.SGD, {}
        yield "recurrent", nn.Sequential(nn.LSTM(2, 2, seed=0), nn.Flatten(), head(16)), nn.Adam, {}


def estimators():
    options = {"hidden_layer_sizes": (2,), "max_iter": 3, "random_state": 0}
    yield "classifier", MLPClassifier(**options), np.array(["a", "b", "c"] * 4)
    yield "regressor", MLPRegressor(**options), Y


def scores(estimator):
    return getattr(estimator, "predict_proba", estimator.predict)(X)


def main(folder):
    folder.mkdir(exist_ok=True)
    expected = {}
    leaf = Value(1.5, label="w")
    leaf.grad, leaf.note = -2.0, "kept"
    (folder / "leaves.pickle").write_bytes(pickle.dumps([leaf, leaf, np.array([Value(3.0)])]))
    for name, model, kind, options in models():
        optimizer = kind(model.parameters(), lr=0.05, **options)
        expected[f"{name} stored"] = trained_on(name, model, optimizer)
        history = nn.fit(nn.Neuron(16, None, seed=0), X, Y, epochs=2, seed=0)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((model, optimizer, history)))
        nn.save(folder / f"{name}.safetensors", model, optimizer)
        expected[f"{name} trained"] = trained_on(name, model, optimizer)
    for name, estimator, y in estimators():
        expected[f"{name} stored"] = scores(estimator.fit(X, y))
        joblib.dump(estimator, folder / f"{name}.joblib")
        expected[f"{name} trained"] = scores(estimator.fit(X, y))
    np.savez_compressed(folder / "expected.npz", **expected)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
