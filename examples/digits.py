"""Recognise the handwritten digits 0 to 4 that ship with scikit-learn, 8 pixels by 8."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

import nn
from nn import plot

Path("output").mkdir(exist_ok=True)
X, y = load_digits(n_class=5, return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
scaler = MinMaxScaler().fit(X_train)
X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)

model = nn.MLP(64, [32, 16, 5], output="softmax", seed=0)
history = nn.fit(model, X_train, y_train, epochs=200, seed=0)
probabilities = model.predict(X_test)
guesses = probabilities.argmax(axis=1)
print(f"Digits 0-4: {nn.accuracy(model, X_test, y_test):.1%} of {len(y_test)} held-out images")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
plot.history(history, left)
confusion = ConfusionMatrixDisplay.from_predictions(y_test, guesses, cmap="Blues", ax=right)
print(confusion.confusion_matrix)
figure.savefig("output/digits.png")

figure, axes = plt.subplots(2, 6, figsize=(9, 4), layout="constrained")
hardest = np.argsort(probabilities[np.arange(len(y_test)), y_test])
for ax, row in zip(axes.flat, [*range(6), *hardest[:6]], strict=True):
    ax.imshow(X_test[row].reshape(8, 8), cmap="gray_r")
    ax.set(xticks=[], yticks=[], xlabel=f"truly {y_test[row]}")
    ax.set_title(f"{guesses[row]} ({probabilities[row].max():.0%})")
axes[0, 0].set_ylabel("first six")
axes[1, 0].set_ylabel("hardest six")
figure.savefig("output/digits_predictions.png")
