"""One layer's gradient in its inputs, written in nine ways that should all compile to the same code."""

from functools import cache, partial

import numpy as np

import autograd
from autograd import dot, grad, vmap

from ..harness import OURS, Row, Target, fastest, timed
from ..networks.with_numpy import limiter

OUTPUTS, INPUTS, ROWS = 48, 40, 10_000
SPELLINGS = {
    "dot": lambda x, W: sum(dot(w, x).tanh() for w in W),
    "sum": lambda x, W: sum(sum(wi * xi for wi, xi in zip(w, x, strict=True)).tanh() for w in W),
    "@": lambda x, W: np.tanh(W @ x).sum(),
}


def data():
    rng = np.random.default_rng(0)
    return rng.normal(size=(ROWS, INPUTS)), rng.normal(0, INPUTS**-0.5, (OUTPUTS, INPUTS))


def ours(f, weights):
    X, W = data()
    if weights == "passed":
        return timed(partial(vmap(grad(f), in_axes=(0, None)), X, W))
    W = autograd.array(W) if weights == "captured Values" else W
    return timed(partial(vmap(grad(lambda x: f(x, W))), X))


@cache  # the nine rows share their peers
def with_numpy():
    X, W = data()

    def by_hand(block):
        result, hidden = np.empty_like(X), np.empty((block, OUTPUTS))
        for start in range(0, ROWS, block):
            np.tanh(np.dot(X[start : start + block], W.T, out=hidden), out=hidden)
            np.subtract(1, np.square(hidden, out=hidden), out=hidden)
            np.dot(hidden, W, out=result[start : start + block])
        return result

    forms = (1, 500), (None, 2000), (None, ROWS)  # BLAS's threads, and the rows in a block
    return fastest(timed(partial(limiter(threads)(by_hand), block)) for threads, block in forms)


@cache
def with_drjit():
    """By hand too: its own reverse mode would not fuse each product with its sum."""
    import drjit

    from ..problems.with_drjit import layer, over_rows

    X, W = data()

    def row(x):
        slopes = [1 - drjit.square(drjit.tanh(z)) for z in layer(W, x, np.zeros(OUTPUTS))]
        return layer(W.T, slopes, np.zeros(INPUTS))

    return timed(over_rows(row, X))


def rows():
    for spelling, f in SPELLINGS.items():
        for weights in "captured Values", "passed", "plain floats":
            contestants = {OURS: partial(ours, f, weights), "NumPy": with_numpy, "Dr.Jit": with_drjit}
            name = f"{spelling}, weights {weights}"
            yield Row("spellings", name, "ms", contestants, Target(1, ("NumPy",)), most_rounds=3)
