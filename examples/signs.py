"""Why a network needs a hidden layer, an activation and random weights: do a point's two signs match?"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

import nn
from nn import plot

Path("output").mkdir(exist_ok=True)
X = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
y = X[:, 0] * X[:, 1] > 0
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)

models = {
    "8 tanh units": nn.MLP(2, [8, 1], activation="tanh", output="sigmoid", seed=0),
    "no hidden layer": nn.MLP(2, [1], output="sigmoid", seed=0),
    "no activation": nn.MLP(2, [8, 1], activation=None, output="sigmoid", seed=0),
    "zero initialisation": nn.MLP(2, [8, 1], activation="tanh", output="sigmoid", init="zeros"),
}
figure, axes = plt.subplots(2, 2, figsize=(10, 8), layout="constrained")
scores = {}
for ax, (name, model) in zip(axes.flat, models.items(), strict=True):
    nn.fit(model, X_train, y_train, optimizer=nn.Adam(model.parameters(), lr=0.02), epochs=200, seed=0)
    scores[name] = nn.accuracy(model, X_test, y_test)
    print(f"{name}: {scores[name]:.1%} held out")
    plot.decision_boundary(model, X_test, y_test, ax).set_title(f"{name}: {scores[name]:.1%}")
figure.savefig("output/signs.png")

# Units that start alike get the same gradients, so they stay alike. From zero, those gradients are zero too.
figure, axes = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
distinct = {}
for ax, name in zip(axes, ["8 tanh units", "zero initialisation"], strict=True):
    distinct[name] = len(np.unique(models[name].state_dict()["layers.0.weight"], axis=0))
    print(f"{name}: {distinct[name]} distinct among the 8 hidden units")
    plot.weights(models[name], ax, names=["layers.0.weight"])
    ax.set_title(f"{name}: {ax.get_title()}")
figure.savefig("output/signs_weights.png")
