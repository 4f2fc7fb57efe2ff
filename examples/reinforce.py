"""REINFORCE: a policy learns to balance a pole on a cart, from nothing but how long the pole stays up.

There are no targets for `fit`. A step written by hand makes the pushes that did well more likely.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import nn
from autograd import jit, mean

Path("output").mkdir(exist_ok=True)
CARTS, LONGEST, BATCH, UPDATES = 32, 200, 256, 60
rng = np.random.default_rng(0)

policy = nn.MLP(4, [16, 1], activation="tanh", output="sigmoid", seed=0)  # the chance of a push to the right
optimizer = nn.Adam(policy.parameters(), lr=0.03)


def advance(states, right):
    """A fiftieth of a second of Barto, Sutton and Anderson's cart: 1 kg, under a pole of 0.1 kg and 1 m."""
    _, speed, angle, spin = states.T
    push = (np.where(right, 10, -10) + 0.05 * spin**2 * np.sin(angle)) / 1.1
    turning = (9.8 * np.sin(angle) - np.cos(angle) * push) / (2 / 3 - 0.05 * np.cos(angle) ** 2 / 1.1)
    return states + 0.02 * np.column_stack(
        [speed, push - 0.05 * turning * np.cos(angle) / 1.1, spin, turning]
    )


def play():
    """An episode for each cart: the states and pushes at each moment, and whether the pole was still up."""
    states, up, moments = rng.uniform(-0.05, 0.05, (CARTS, 4)), np.ones(CARTS, bool), []
    while up.any() and len(moments) < LONGEST:
        right = rng.random(CARTS) < policy.predict(states)
        moments.append((states, right, up))
        states = np.where(up[:, None], advance(states, right), states)
        up = up & (abs(states[:, 0]) < 2.4) & (abs(states[:, 2]) < 0.21)
    return map(np.array, zip(*moments, strict=True))


@jit
def step(states, pushes, advantages):
    # The cross-entropy of a push is minus the logarithm of the chance that the policy gave it.
    surprises = [nn.binary_cross_entropy(policy(x), push) for x, push in zip(states, pushes, strict=True)]
    loss = mean(surprises * advantages)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


lengths = []
for _ in range(UPDATES):
    states, pushes, up = play()
    lengths.append(up.sum(axis=0))
    left = lengths[-1] - np.arange(len(up))[:, None]  # the reward to come: 1 for each moment up
    advantages = left - left.mean(axis=1, keepdims=True, where=up)  # over that of the other carts
    chosen = rng.choice(up.sum(), BATCH)  # batches of one size need one compiled step
    step(states[up][chosen], 1.0 * pushes[up][chosen], advantages[up][chosen] / 50)

first, last = np.mean(lengths[0]), np.mean(lengths[-10:])
print(f"The pole stayed up for {first:.0f} moments at first, and for {last:.0f} of {LONGEST} at the end")

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.fill_between(range(UPDATES), *np.percentile(lengths, [10, 90], axis=1), alpha=0.2, label="80% of carts")
ax.plot(np.mean(lengths, axis=1), label="mean")
ax.set(xlabel="update", ylabel="moments before the pole fell", ylim=(0, 1.05 * LONGEST))
ax.legend(loc="lower right", frameon=False)
figure.savefig("output/reinforce.png")
