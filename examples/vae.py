"""A variational autoencoder on the digits: it maps each image to a point of a plane, and points to images."""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import ndtri
from sklearn.datasets import load_digits

import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=200)
epochs = parser.parse_args().epochs

Path("output").mkdir(exist_ok=True)
X, labels = load_digits(return_X_y=True)
X = X / 16  # 64 pixels, each from 0 to 1


class VAE(nn.Module):
    def __init__(self):
        self.encoder = nn.Sequential(nn.Linear(64, 64, seed=0), "gelu", nn.Linear(64, 4, seed=1))
        self.decoder = nn.Sequential(nn.Linear(2, 64, seed=2), "gelu", nn.Linear(64, 64, seed=3), "sigmoid")
        self.noise = nn.Noise(seed=4)

    def forward(self, x):
        """The image rebuilt from a code that is drawn at random, and the price of that code in nats."""
        centre, log_spread = self.encoder(x).reshape(2, 2)
        spread = np.exp(log_spread)
        code = centre + spread * self.noise(2)  # gradients pass through the centre and spread, not the draw
        divergence = np.sum((centre**2 + spread**2 - 1) / 2 - log_spread)  # from a standard normal
        return self.decoder(code), divergence


def negative_elbo(output, image):
    rebuilt, divergence = output
    return len(image) * nn.binary_cross_entropy(rebuilt, image) + divergence


model, start = VAE(), time.perf_counter()
optimizer = nn.Adam(model.parameters(), lr=lambda step: 0.005 / (1 + step / 5000))
history = nn.fit(model, X, X, loss=negative_elbo, optimizer=optimizer, epochs=epochs, validation=0.1, seed=0)
print(f"Compiled and trained in {time.perf_counter() - start:.1f} s")
print(f"The held-out loss fell from {history.val_loss[0]:.1f} to {history.val_loss[-1]:.1f} nats an image")

codes = model.encoder.predict(X)[:, :2]
ticks = ndtri(np.linspace(0.04, 0.96, 12))  # evenly spaced in probability
images = model.decoder.predict([(across, up) for up in ticks[::-1] for across in ticks]).reshape(12, 12, 8, 8)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 5.5), layout="constrained")
for digit in range(10):
    left.scatter(*codes[labels == digit].T, marker=f"${digit}$", s=40, alpha=0.8, linewidths=0)
left.set(title="Each image's code, learnt without its label", xlabel="code[0]", ylabel="code[1]")
right.imshow(np.hstack(np.hstack(np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)]))), cmap="gray_r")
right.set_title("What the decoder draws across that plane")
right.set_axis_off()
figure.savefig("output/vae.png")
