"""Functions to differentiate, and a module for each library that does it.

A module has a function for each problem that it can do. Given the data, that function yields calls to
time: one for each form that is worth trying, with the quickest to build first. The arithmetic is written
once, here, for any library's numbers and its `math`.
"""

import importlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..harness import OURS, flat
from ..programs import START

LIBRARIES = {OURS: "with_gradlet", "JAX": "with_jax", "Dr.Jit": "with_drjit", "CasADi": "with_casadi"}
RUNGE_KUTTA_STEPS, GROUPS, TOLERANCE = 200_000, 1500, 1e-12


def library(name):
    """The module that uses a library."""
    return importlib.import_module(f".{LIBRARIES[name]}", __name__)


def dense(answer):
    """A copy of an answer's numbers, with a sparse matrix's zeros among them."""
    return flat(answer.toarray() if hasattr(answer, "toarray") else answer).copy()


def digest(answer):
    """A few random sums of an answer's numbers, which are cheaper than all to send between processes."""
    numbers, rng = dense(answer), np.random.default_rng(0)
    return [float(rng.normal(size=numbers.size) @ numbers) for _ in range(8)]


def surprise(p, x1, x2, x3, y, math, effect=0.0):
    """One row's negative log-likelihood in a regression with Student's errors."""
    z = (y - (p[0] + p[1] * x1 + p[2] * x2 + p[3] * x3 + effect)) * math.exp(-p[4])
    return 2.5 * math.log(1 + 0.25 * z * z) + p[4]


def regression(rows=100_000):
    rng = np.random.default_rng(0)
    x1, x2, x3 = rng.normal(size=(3, rows))
    return np.array([0.2, 0.7, -1.5, 0.1, -0.3]), x1, x2, x3, 0.5 + x1 - 2 * x2 + rng.standard_t(4, rows)


def grouped_regression():
    (p, *columns), rng = regression(), np.random.default_rng(1)
    return p, rng.normal(0, 0.3, GROUPS), rng.integers(GROUPS, size=len(columns[0])), *columns


def kalman_step(p, state, y, math):
    """Filter one noisy reading of a level that decays and drifts, and add up the surprise."""
    level, variance, so_far = state
    level, variance = p[0] * level, p[0] * p[0] * variance + p[1]
    error, spread = y - level, variance + p[2]
    gain = variance / spread
    return level + gain * error, (1 - gain) * variance, so_far + math.log(spread) + error * error / spread


def readings(steps=20_000):
    noise = np.random.default_rng(0).normal(0, 0.7, steps)
    return np.array([0.9, 0.2, 0.6]), np.sin(0.05 * np.arange(steps)) + noise


def tracking_cost(p, ys, F, H, xp, scan):
    """Twice the negative log likelihood of some readings of a moving state, by a Kalman filter."""
    Q, R = xp.diag(xp.exp(p[: len(F)])), xp.diag(xp.exp(p[len(F) :]))

    def step(state, y):
        x, P, so_far = state
        x, P = F @ x, F @ P @ F.T + Q
        error, S = y - H @ x, H @ P @ H.T + R
        K = xp.linalg.solve(S, H @ P).T
        cost = error @ xp.linalg.solve(S, error) + xp.linalg.slogdet(S)[1]
        return (x + K @ error, P - K @ S @ K.T, so_far + cost), None

    return scan(step, (np.zeros(len(F)), np.eye(len(F)), 0.0), ys)[0][2]


def tracks(steps=2000, size=4):
    rng = np.random.default_rng(0)
    F, H = 0.9 * np.linalg.qr(rng.normal(size=(size, size))).Q, rng.normal(size=(size, size))
    return rng.normal(0, 0.3, 2 * size), rng.normal(size=(steps, size)), F, H


def runge_kutta_step(p, x, y, dt=1e-4):
    """One step of fourth order for Lotka and Volterra's prey and predators."""

    def slope(x, y):
        return x * (p[2] - p[3] * y), y * (p[4] * x - p[5])

    a = slope(x, y)
    b = slope(x + dt / 2 * a[0], y + dt / 2 * a[1])
    c = slope(x + dt / 2 * b[0], y + dt / 2 * b[1])
    d = slope(x + dt * c[0], y + dt * c[1])
    return tuple(z + dt / 6 * (a[k] + 2 * (b[k] + c[k]) + d[k]) for k, z in enumerate((x, y)))


def cubic(x, a):
    """Newton's method finds where this is zero, from x = 1."""
    return x * x * x + x - a


def newton_step(x, a):
    return x - cubic(x, a) / (3 * x * x + 1)


def residuals(p, t, y, math):
    """How far a damped wave is from its readings."""
    return p[0] * math.exp(-p[1] * t) * math.cos(p[2] * t + p[3]) - y


def wave(rows=1500):
    t = np.linspace(0, 10, rows)
    return np.array([1.5, 0.3, 2.0, 0.4]), t, np.cos(2.1 * t) + np.random.default_rng(0).normal(0, 0.1, rows)


def squared_error(w, A, b):
    return ((A @ w - b) ** 2).sum()


def linear_system():
    rng = np.random.default_rng(0)
    return rng.normal(size=128), rng.normal(size=(1024, 128)), rng.normal(size=1024)


def evidence(p, distances, y, xp, solve):
    """A Gaussian process's negative log marginal likelihood, but for a constant."""
    factor = xp.linalg.cholesky(p[0] * xp.exp(-distances / p[1]) + p[2] * np.eye(len(y)))
    whitened = solve(factor, y)
    return 0.5 * (whitened @ whitened) + xp.log(xp.diag(factor)).sum()


def scattered_points(count=200):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, count)
    return np.array([1.2, 2.0, 0.1]), (x[:, None] - x) ** 2, np.sin(x) + rng.normal(0, 0.3, count)


def bratu(u, math):
    """Bratu's equation at the inner points of a grid. Its Jacobian has three diagonals."""
    return bratu_at(u[:-2], u[1:-1], u[2:], math)


def bratu_at(left, middle, right, math):
    return left - 2 * middle + right + 0.01 * math.exp(middle)


def valley_terms(x):
    """The terms of Rosenbrock's function. Their sum's Hessian has three diagonals."""
    return valley_term(x[:-1], x[1:])


def valley_term(a, b):
    return 100 * (b - a**2) ** 2 + (1 - a) ** 2


def grid():
    return (np.linspace(0.1, 1.5, 1000),)


class Problem(NamedTuple):
    key: str  # the name of its function in each library's module
    name: str
    data: Callable[[], tuple]
    peers: tuple[str, ...]

    def forms(self, name, data):
        return getattr(library(name), self.key)(*data)


ALL = "JAX", "Dr.Jit", "CasADi"
PROBLEMS = {
    problem.key: problem
    for problem in (
        Problem("likelihood", "a likelihood over 100,000 rows", regression, ALL),
        Problem("group_effects", "a likelihood with 1,500 group effects", grouped_regression, ALL),
        Problem("kalman", "a Kalman filter, 20,000 steps", readings, ALL),
        Problem("runge_kutta", "200,000 Runge-Kutta steps", lambda: (np.array(START),), ALL),
        Problem(
            "newton",
            "Newton's method, a million rows",
            lambda: (np.random.default_rng(0).uniform(0.5, 20, 10**6),),
            ("JAX", "Dr.Jit"),
        ),
        Problem("curve", "a 1,500 x 4 Jacobian", wave, ALL),
        Problem("least_squares", "least squares, 1,024 x 128", linear_system, ("JAX", "CasADi")),
        Problem("gaussian_process", "a Gaussian process, 200 points", scattered_points, ("JAX",)),
        Problem("sparse_jacobian", "a sparse Jacobian, 1,000 variables", grid, ("CasADi",)),
        Problem("sparse_hessian", "a sparse Hessian, 1,000 variables", grid, ("CasADi",)),
        Problem("tracking", "a Kalman filter with 4 x 4 solves, 2,000 steps", tracks, ("JAX",)),
        Problem(
            "large_gaussian_process",
            "a Gaussian process, 500 points",
            lambda: scattered_points(500),
            ("JAX",),
        ),
        Problem("sparse_by_vmap", "a sparse Jacobian through vmap", grid, ()),
        Problem("sparse_by_scan", "a sparse Jacobian through scan", grid, ()),
        Problem("sparse_by_sum_over", "a sparse Hessian through sum_over", grid, ()),
    )
}
