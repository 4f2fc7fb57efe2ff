"""A network learns 300 digits by heart, wrong labels included. With dropout it learns the digits."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nn
from nn import plot

Path("output").mkdir(exist_ok=True)
X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, train_size=300, test_size=500, stratify=y, random_state=0)
y[:75] = np.random.default_rng(0).integers(10, size=75)  # a quarter of the training labels are noise

figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), sharey=True, layout="constrained")
histories = {}
for ax, rate in zip(axes, [0.0, 0.5], strict=True):
    network = nn.MLP(64, [64, 64, 10], output="softmax", dropout=rate, seed=0)
    model = nn.Sequential(nn.Dropout(rate / 2, seed=0), network)
    optimizer = nn.Adam(model.parameters(), lr=0.003)
    history = nn.fit(model, X, y, optimizer=optimizer, validation=(X_test, y_test), epochs=200, seed=0)
    histories[rate] = history
    title = f"dropout {rate:g}: {history.val_accuracy[-1]:.1%} of held-out digits"
    print(f"{title}; loss {history.loss[-1]:.3f} in training and {history.val_loss[-1]:.3f} held out")
    plot.history(history, ax).set(title=title, yscale="linear", ylim=(0, 2.5))
figure.savefig("output/dropout.png")
