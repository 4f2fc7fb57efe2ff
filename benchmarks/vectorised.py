"""NumPy programs at the sizes that people have, written once for `numpy` and `jax.numpy`.

A program's first argument is the one to differentiate in. The rest are data.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

STENCIL_STEPS = 50


def mixture(p, X, xp=np):
    """The negative log-likelihood of a Gaussian mixture with full covariances."""
    logits, means, factors = p
    whitened = xp.einsum("kij,nkj->nki", factors, X[:, None, :] - means)
    scores = logits + xp.log(xp.einsum("kii->ki", factors)).sum(1) - 0.5 * (whitened**2).sum(-1)
    top = scores.max(axis=1, keepdims=True)
    each = top[:, 0] + xp.log(xp.exp(scores - top).sum(axis=1))
    return xp.log(xp.exp(logits).sum()) - each.mean()


def points(rng, count=10_000, parts=25, width=20):
    factors = np.eye(width) + 0.05 * rng.normal(size=(parts, width, width))
    return (rng.normal(size=parts), rng.normal(size=(parts, width)), factors), rng.normal(size=(count, width))


def asian_option(p, Z, xp=np):
    """The price of a call on a stock's mean, from standard normal draws."""
    spot, rate, volatility = p[0], p[1], p[2]
    dt = 1 / Z.shape[1]
    paths = spot * xp.exp(xp.cumsum((rate - 0.5 * volatility**2) * dt + volatility * dt**0.5 * Z, axis=1))
    return xp.exp(-rate) * xp.maximum(paths.mean(axis=1) - 100.0, 0.0).mean()


def draws(rng, paths=20_000, steps=50):
    return np.array([100.0, 0.03, 0.2]), rng.normal(size=(paths, steps))


def logistic(w, X, y, xp=np):
    z = X @ w
    return (xp.logaddexp(0.0, z) - y * z).mean() + 0.01 * (w @ w)


def labelled(rng, rows=50_000, width=50):
    return 0.1 * rng.normal(size=width), rng.normal(size=(rows, width)), rng.integers(2, size=rows) * 1.0


def pair_energy(x, xp=np):
    """Lennard and Jones's. The identity keeps an atom from being at no distance from itself."""
    squares = ((x[:, None, :] - x[None, :, :]) ** 2).sum(-1) + xp.eye(len(x))
    sixth = 1 / squares**3
    return 2 * (sixth * sixth - sixth).sum()


def atoms(rng, side=10):
    lattice = np.indices((side,) * 3).reshape(3, -1).T
    return (1.1 * lattice + rng.normal(0, 0.05, lattice.shape),)


def _change(u):
    return 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])


def diffusion(start, goal):
    """How far heat ends from a goal."""
    u = start.copy()
    for _ in range(STENCIL_STEPS):
        u[1:-1, 1:-1] += _change(u)
    return ((u - goal) ** 2).sum()


def diffusion_by_scan(start, goal, xp):
    from jax.lax import scan

    u, _ = scan(lambda u, _: (u.at[1:-1, 1:-1].add(_change(u)), None), start, length=STENCIL_STEPS)
    return ((u - goal) ** 2).sum()


def plates(rng, side=100):
    return tuple(rng.normal(size=(2, side, side)))


def products(A, B, C, xp=np):
    return ((A @ B @ C) ** 2).mean()


def squares(rng, side=1000):
    return tuple(rng.normal(size=(3, side, side)) / side**0.5)


def residual(x, A, b, xp=np):
    return ((A @ x - b) ** 2).mean()


def system(rng, height=4000, width=5000):
    return rng.normal(size=width), rng.normal(size=(height, width)), rng.normal(size=height)


def substitution(b, L):
    """The length of the solution of a lower triangular system."""
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - L[i, :i] @ x[:i]) / L[i, i]
    return x @ x


def triangle(rng, side=1000):
    return rng.normal(size=side), np.eye(side) + np.tril(rng.normal(size=(side, side))) / side


def covariance(data):
    """The size of a covariance matrix, made a row and a column at a time."""
    count, width = data.shape
    centred, found = data - data.mean(axis=0), np.zeros_like(data, shape=(width, width))
    for i in range(width):
        found[i:, i] = found[i, i:] = centred[:, i] @ centred[:, i:] / (count - 1)
    return (found**2).sum()


def samples(rng, side=1000):
    return (rng.normal(size=(side, side)),)


class Job(NamedTuple):
    name: str
    program: Callable
    data: Callable
    aim: float  # our speed over the peer's
    peer: str = "JAX"  # NumPy gives the value alone
    in_jax: Callable | None = None  # if that needs another program

    def call(self, library, captured=False):
        """A function of nothing that gives the value and its gradient."""
        first, *rest = self.data(np.random.default_rng(0))
        if library == "NumPy":
            return partial(self.program, first, *rest)
        if library == "JAX":
            import jax

            from .problems.with_jax import call

            f = partial(self.in_jax or self.program, xp=jax.numpy)
            return call(jax.value_and_grad(f), first, *rest)
        from autograd import jit, value_and_grad

        if captured:
            return partial(jit(value_and_grad(lambda first: self.program(first, *rest))), first)
        return partial(jit(value_and_grad(self.program)), first, *rest)


JOBS = {
    job.program.__name__: job
    for job in (
        Job("a Gaussian mixture: 10,000 points, 25 parts, 20 dimensions", mixture, points, 1.5),
        Job("Monte Carlo by cumsum, 20,000 x 50", asian_option, draws, 1.5),
        Job("logistic regression, 50,000 x 50", logistic, labelled, 1.5),
        Job("pair energies of 1,000 atoms", pair_energy, atoms, 1),
        Job("a stencil on 100 x 100, 50 steps", diffusion, plates, 1, in_jax=diffusion_by_scan),
        Job("products of 1,000 x 1,000 matrices", products, squares, 1),
        Job("a 4,000 x 5,000 matrix by a vector", residual, system, 1),
        Job("a triangular solve by slices, 1,000", substitution, triangle, 1 / 3, "NumPy"),
        Job("a covariance by slices, 1,000 x 1,000", covariance, samples, 1 / 3, "NumPy"),
    )
}
