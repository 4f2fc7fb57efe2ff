"""Train 784-128-10 on the 5,000 MNIST images that ship with mlxtend, or on all 70,000 with --full."""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
from mlxtend.data import mnist_data
from sklearn.datasets import fetch_openml
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split

import nn
from nn import plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--full", action="store_true", help="download the full set from OpenML")
if parser.parse_args().full:
    X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
else:
    X, y = mnist_data()

Path("output").mkdir(exist_ok=True)
X, y = X / 255, y.astype(int)  # a pixel's range is known, so no scaler has to learn it
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)

model = nn.MLP(784, [128, 10], output="softmax", seed=0)
start = time.perf_counter()
history = nn.fit(model, X_train, y_train, epochs=20, batch_size=64, seed=0, dtype="float32")
print(f"Compiled and trained on {len(y_train):,} images in {time.perf_counter() - start:.1f} s")
guesses = model.predict(X_test).argmax(axis=1)
print(f"MNIST: {(guesses == y_test).mean():.1%} of {len(y_test):,} held-out images")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
plot.history(history, left)
ConfusionMatrixDisplay.from_predictions(y_test, guesses, cmap="Blues", ax=right)
figure.savefig("output/mnist.png")
plot.weights(model)[0].figure.savefig("output/mnist_weights.png")
