"""Curved boundaries: two moons with three activations on one split, then two circles."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles, make_moons
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import nn
from nn import plot

Path("output").mkdir(exist_ok=True)


def train(name, X, y, sizes, activation, epochs, ax):
    """Train on four fifths of the rows, validate on the rest, and draw the boundary among those."""
    X_train, X_val, y_train, y_val = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X_train)
    X_train, X_val = scaler.transform(X_train), scaler.transform(X_val)
    model = nn.MLP(2, sizes, activation=activation, output="sigmoid", seed=0)
    sgd = nn.SGD(model.parameters(), lr=0.1)
    history = nn.fit(model, X_train, y_train, optimizer=sgd, epochs=epochs, validation=(X_val, y_val), seed=0)
    result = f"{name}, {activation}: {history.val_accuracy[-1]:.1%} in validation"
    plot.decision_boundary(model, X_val, y_val, ax).set_title(result)
    print(result)
    return history


X, y = make_moons(1000, noise=0.1, random_state=0)
figure, axes = plt.subplots(2, 2, figsize=(10, 8), layout="constrained")
moons = {
    activation: train("Moons", X, y, [16, 8, 1], activation, 100, ax)
    for activation, ax in zip(["relu", "tanh", "sigmoid"], axes.flat, strict=False)
}
plot.history(moons, axes[1, 1])
figure.savefig("output/moons.png")

X, y = make_circles(1000, noise=0.1, factor=0.5, random_state=0)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
circles = train("Circles", X, y, [32, 16, 8, 1], "relu", 150, left)
plot.history(circles, right)
figure.savefig("output/circles.png")

plot.activation_functions(list(moons))[0].figure.savefig("output/activation_functions.png")
