"""A network that solves u' + u / 2 = cos(2t), u(0) = 1. It sees only the equation, never a solution."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import nn
from autograd import value_and_grad, vmap
from nn import plot


class Solution(nn.Module):
    def __init__(self):
        self.network = nn.MLP(1, [16, 16, 1], activation="tanh", seed=0)

    def u(self, t):
        return 1 + t * self.network([t - 3])  # u(0) = 1 whatever the weights; the input is centred

    def forward(self, row):
        """The equation's left side, which holds the network's own derivative."""
        u, slope = value_and_grad(self.u)(row[0])
        return slope + u / 2


def closed_form(t):
    return (15 * np.exp(-t / 2) + 2 * np.cos(2 * t) + 8 * np.sin(2 * t)) / 17


model, points = Solution(), np.linspace(0, 6, 128)
adam = nn.Adam(model.parameters(), lr=0.01, amsgrad=True)  # plain Adam's loss keeps spiking here
history = nn.fit(model, points, np.cos(2 * points), optimizer=adam, epochs=3_000, batch_size=None)

times = np.linspace(0, 6, 1000)
solved = vmap(model.u)(times)
error = abs(solved - closed_form(times)).max()
print(f"Mean squared residual {history.loss[-1]:.1e}; at most {error:.1e} from the closed form on [0, 6]")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(times, closed_form(times), color="#e69f00", linewidth=5, label="closed form")
left.plot(times, solved, "--", color="#0072b2", label="network")
left.set(xlabel="t", ylabel="u")
left.legend()
plot.history(history, right)
Path("output").mkdir(exist_ok=True)
figure.savefig("output/ode_network.png")
