"""How width, learning rate and activation change XOR's training, each over five seeds."""

from pathlib import Path

import matplotlib.pyplot as plt

import nn
from nn import plot

Path("output").mkdir(exist_ok=True)
X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
SWEEPS = {"width": [1, 2, 4, 8], "rate": [0.1, 1, 5], "activation": ["sigmoid", "tanh", "relu"]}


def train(seed, width=4, rate=2, activation="sigmoid"):
    model = nn.MLP(2, [width, 1], activation=activation, output="sigmoid", init="lecun", seed=seed)
    return nn.fit(model, X, y, optimizer=nn.SGD(model.parameters(), lr=rate), epochs=10_000, batch_size=None)


print("Seeds that fit all four rows (a truth table, not a test of generalisation):")
figure, axes = plt.subplots(1, 3, figsize=(13, 4), sharey=True, layout="constrained")
solved = {}
for ax, (name, settings) in zip(axes, SWEEPS.items(), strict=True):
    medians = {}
    for setting in settings:
        runs = sorted((train(seed, **{name: setting}) for seed in range(5)), key=lambda run: run.loss[-1])
        solved[name, setting] = wins = sum(run.accuracy[-1] == 1 for run in runs)
        print(f"  {name} {setting}: {wins} of 5, median loss {runs[2].loss[-1]:.2g}")
        medians[f"{setting}: {wins} of 5 solved"] = runs[2]
    plot.history(medians, ax).set(title=f"{name} (median run)", xscale="log")
    ax.legend(loc="lower left")
figure.savefig("output/xor_sweeps.png")
