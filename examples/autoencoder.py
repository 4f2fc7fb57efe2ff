"""Squeeze five-bit patterns through three units. The network has to invent a code for them."""

from pathlib import Path

import numpy as np

import nn
from nn import plot

Path("output").mkdir(exist_ok=True)
# Eight patterns, as many as three bits can name: each single bit, and three that overlap.
X = np.vstack([np.eye(5), [[1, 1, 0, 0, 0], [0, 0, 0, 1, 1], [1, 0, 1, 0, 1]]])

model = nn.MLP(5, [3, 5], activation="sigmoid", output="sigmoid", seed=0)
history = nn.fit(model, X, X, optimizer=nn.Adam(model.parameters(), lr=0.05), epochs=2_000, batch_size=None)
print(f"Loss fell from {history.loss[0]:.3f} to {history.loss[-1]:.4f}")
print("input       code             reconstruction")
with np.printoptions(formatter={"float": "{:.2f}".format}):
    for bits, code, rebuilt in zip(X.astype(int), model.layers[0].predict(X), model.predict(X), strict=True):
        print(bits, code, rebuilt)

plot.history(history).figure.savefig("output/autoencoder_loss.png")
axes = plot.activations(model, X)
for ax, title in zip(axes, ["input", "code", "reconstruction"], strict=True):
    ax.set_title(title)
axes[0].figure.savefig("output/autoencoder.png")
