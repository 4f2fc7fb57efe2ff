"""Draws graphs, from one expression to a deep network, into ./output/. The manual's pictures are these."""

from pathlib import Path

import numpy as np

import nn
from autograd import Value, draw, mean, scan

XOR = [([0, 0], 0), ([0, 1], 1), ([1, 0], 1), ([1, 1], 0)]
OUTPUT = Path("output")
OUTPUT.mkdir(exist_ok=True)


def picture(name, root, **options):
    root.backward()
    print(draw(root, **options).save(OUTPUT / name))


def xor_loss(model):
    return mean(nn.mse(model(x), target) for x, target in XOR)


x, w = Value(2.0, label="x"), Value(-0.25, label="w")
picture("expression.svg", (x * w + 1).tanh())

# Backpropagation by hand, after its first step.
a, b, c = Value(2.0, label="a"), Value(-3.0, label="b"), Value(10.0, label="c")
L = a * b * c
L.grad = 1
L.backward_step()
print(draw(L, slopes=True).save(OUTPUT / "by_hand.svg"))

# One neuron, with local derivatives on the arrows, and the same as a page to step through.
neuron = nn.Neuron(2, "tanh", init="uniform", bias_init=0.5, seed=2)
y = neuron([Value(1.0, label="x0"), Value(-0.5, label="x1")])
picture("neuron.svg", y, slopes=True)
print(draw(y, slopes=True).save(OUTPUT / "neuron.html"))

# A network's loss folds to a row for each neuron. Its page steps through them.
loss = xor_loss(nn.MLP(2, [4, 1], "tanh", seed=0))
picture("xor.svg", loss)
print(draw(loss).save(OUTPUT / "xor.html"))

# A convolution, a pool and a softmax, on one small image, to step through.
steps = nn.Conv2d(1, 2, 3, seed=1), "relu", nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3, seed=0)
image = np.random.default_rng(0).integers(0, 4, (1, 6, 6))
print(draw(nn.cross_entropy_with_logits(nn.Sequential(*steps)(image), 2)).save(OUTPUT / "image.html"))

# The gradient of a deep sigmoid network fades on its way back.
picture("vanishing.svg", xor_loss(nn.MLP(2, [4] * 7 + [1], "sigmoid", seed=0)), fold="layer")

# A ReLU that is off for every row learns nothing.
picture("dead.svg", xor_loss(nn.MLP(2, [8, 8, 1], "relu", seed=0)))

# A damped spring, integrated for 1,000 steps: the picture rolls the loop up.
x, v = Value(1.0, label="x0"), Value(0.0, label="v0")
k, c = Value(4.0, label="k"), Value(0.3, label="c")
for _ in range(1000):
    v = v - (k * x + c * v) * 0.01
    x = x + v * 0.01
picture("loop.svg", x)

# A scan says that it is a loop, so it is drawn as one however short it is.
a, b = Value(0.9, label="a"), Value(0.5, label="b")
last, _ = scan(lambda s, x: ((a * s + b * x).tanh(), None), Value(0.1, label="s0"), [0.3, -0.2, 0.8, 0.5])
picture("scan.svg", last**2)

# Two mistakes that a picture points out: no zero_grad between two passes, and drawing after an update.
w = Value(2.0, label="w")
for _ in range(2):
    y = w * 3
    y.backward()
w.data = 1.4
print(draw(y).save(OUTPUT / "stale.svg"))

a, b = Value(1.0, label="a"), Value(6.0, label="b")
picture("nan.svg", ((a - b).log() * 2).tanh())
