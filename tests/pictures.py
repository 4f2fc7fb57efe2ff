"""Graphs to draw, and ways to read a picture, for the tests of `autograd.render`."""

import random
from xml.etree import ElementTree

import numpy as np

import nn
from autograd import Value, draw, maximum, mean, scan, softmax, sum_over, take, total, while_loop
from autograd.render.fold import foldings
from autograd.render.reading import read
from autograd.render.view import view

SVG = "{http://www.w3.org/2000/svg}"
XOR = [([0, 0], 0), ([0, 1], 1), ([1, 0], 1), ([1, 1], 0)]


def groups(drawing, kind):
    """The SVG elements of the boxes or the arrows, in the order made."""
    found = [
        g for g in ElementTree.fromstring(drawing._repr_svg_()).iter() if g.get("id", "").startswith(kind)
    ]
    return sorted(found, key=lambda g: int(g.get("id").removeprefix(kind)))


def texts(drawing, kind="box"):
    return [[text.text.strip() for text in g.iter(f"{SVG}text")] for g in groups(drawing, kind)]


def titles(drawing):
    return [box[0] for box in texts(drawing)]


def after_backward(root, **options):
    root.backward()
    return draw(root, **options)


def picture(root, max_nodes=150, fold=None):
    root.backward()
    tape = read(root)
    return view(tape, next(foldings(tape, max_nodes, fold)))


def named(folded, name):
    (box,) = (box for box in folded.boxes if (box.layer.path(box.name) if box.layer else box.name) == name)
    return box


def batch_loss(model, n_in, rows, loss=nn.mse, add_up=mean):
    X = np.random.default_rng(0).normal(size=(rows, n_in)).tolist()
    return add_up(loss(model(x), k % 2) for k, x in enumerate(X))


def integrator(turns):
    x, v, k = Value(1.0, label="x"), Value(0.0, label="v"), Value(4.0, label="k")
    for _ in range(turns):
        v = v - k * x * 0.01
        x = x + v * 0.01
    return x * x


def xor_loss(*sizes, activation="tanh"):
    model = nn.MLP(2, [*sizes, 1], activation, seed=0)
    return mean(nn.mse(model(x), target) for x, target in XOR)


def classified_image(rows=1):
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3, seed=0), "relu", nn.MaxPool2d(2), nn.Flatten(), nn.Layer(8, 3, None, seed=0)
    )
    images = np.random.default_rng(0).random((rows, 1, 6, 6)).round(2)
    images[:, :, :3] = 0  # as at the edge of a digit
    return mean(nn.cross_entropy_with_logits(model(image), 2) for image in images)


def recurrence(turns):
    a, b = Value(0.9, "a"), Value(0.5, "b")
    last, _ = scan(lambda s, x: ((a * s + b * x).tanh(), s), Value(0.1, "s0"), np.arange(turns) / 10)
    return last**2


def square_roots():
    c = Value(2.0, "c")

    def root(x):
        return while_loop(lambda r: abs(r * r - c * x) > 1e-9, lambda r: (r + c * x / r) / 2, 1.0)

    return sum_over(root, [1, 2, 30, 400])


def lookups():
    table = [Value(k, f"p{k}") for k in range(5)]
    return sum_over(lambda x, i: (take(table, i) - x) ** 2, np.arange(20) / 10, np.arange(20) % 5)


def tangle(seed):
    """A random graph with shared nodes, and for odd seeds a layer that is used again and again."""
    rng, layer = random.Random(seed), nn.Layer(2, 2, "tanh", seed=seed)
    pool = [Value(rng.uniform(-2, 2)) for _ in range(rng.randint(1, 12))]
    moves = [
        lambda a, b: a + b,
        lambda a, b: a * b.sin(),
        lambda a, b: a - 1,
        lambda a, b: maximum(a, b).relu(),
        lambda a, b: total([a, a, b]),
        lambda a, b: softmax([a, b])[0],
        *[lambda a, b: layer([a, b])[rng.randrange(2)]] * (seed % 2),
    ]
    for _ in range(rng.randint(0, 60)):
        pool.append(rng.choice(moves)(rng.choice(pool[-3:]), rng.choice(pool)))
    return pool[-1]
