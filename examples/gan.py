"""A GAN: a generator learns to draw points on a ring, from a critic that learns to tell them from real ones.

`fit` cannot train two networks against each other, so the step is written by hand, and `jit` compiles it.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import nn
from autograd import jit, mean

Path("output").mkdir(exist_ok=True)
STEPS, BATCH = 3_000, 64
rng = np.random.default_rng(0)


def ring(count):
    angle, radius = rng.uniform(0, 2 * np.pi, count), rng.normal(2, 0.1, count)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def rate(step):
    return 0.003 * (1 - step / (STEPS + 1))


generator = nn.MLP(4, [24, 24, 2], activation="leaky_relu", seed=0)
critic = nn.MLP(2, [24, 24, 1], activation="leaky_relu", seed=1)
for_generator = nn.Adam(generator.parameters(), lr=rate, betas=(0.5, 0.99))
for_critic = nn.Adam(critic.parameters(), lr=rate, betas=(0.5, 0.99))


def surprise(points, are_real):
    return mean([nn.binary_cross_entropy_with_logits(critic(point), are_real) for point in points])


@jit  # take this line away, and the same numbers come from a graph that you can draw
def step(real, noise):
    fake = [generator(z) for z in noise]

    critic_loss = surprise(real, 1) + surprise([point.data for point in fake], 0)
    for_critic.zero_grad()
    critic_loss.backward()
    for_critic.step()

    generator_loss = surprise(fake, 1)  # it does well when the critic, as just updated, is fooled
    for_generator.zero_grad()
    generator_loss.backward()
    for_generator.step()
    return critic_loss.data, generator_loss.data


figure, axes = plt.subplots(1, 4, figsize=(12, 3.4), sharex=True, sharey=True, layout="constrained")
panels = dict(zip([1, 300, 1_000, STEPS], axes, strict=True))
for count in range(1, STEPS + 1):
    losses = step(ring(BATCH), rng.normal(size=(BATCH, 4)))
    if count in panels:
        drawn = generator.predict(rng.normal(size=(1000, 4)))
        panels[count].scatter(*ring(1000).T, s=4, color="0.7", label="real")
        panels[count].scatter(*drawn.T, s=4, color="#0072b2", label="generated")
        panels[count].set(title=f"Step {count:,}", aspect="equal", xlim=(-3.2, 3.2), ylim=(-3.2, 3.2))
axes[0].legend(loc="upper center", ncols=2, markerscale=3, frameon=False)
figure.savefig("output/gan.png")

on_ring = np.mean(abs(np.hypot(*drawn.T) - 2) < 0.3)
sectors = np.histogram(np.arctan2(*drawn.T), bins=8, range=(-np.pi, np.pi))[0] / len(drawn)
print(f"{on_ring:.1%} of the generated points are within 0.3 of the ring")
print(f"Each eighth of it has from {sectors.min():.1%} to {sectors.max():.1%} of them")
print(f"The critic's loss is {losses[0]:.3f}. That of a guess is {2 * np.log(2):.3f}")
