"""Fit a Gaussian process to 200 noisy points. Its likelihood is plain NumPy, differentiated as it stands."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

from autograd import jit, value_and_grad

NOISE = 0.2
rng = np.random.default_rng(0)
x = np.sort(rng.uniform(0, 10, 200))
y = np.sin(x) + 0.5 * np.sin(2.3 * x) + rng.normal(0, NOISE, len(x))


def kernel(a, b, height, length):
    return height**2 * np.exp(np.subtract.outer(a, b) ** 2 * (-0.5 / length**2))


def covariance(height, length, noise):
    K = kernel(x, x, height, length)
    K[np.diag_indices(len(x))] += noise**2
    return K


def negative_log_likelihood(logarithms):
    L = np.linalg.cholesky(covariance(*np.exp(logarithms)))
    z = np.linalg.solve(L, y)
    return 0.5 * z @ z + np.log(np.diag(L)).sum() + 0.5 * len(x) * np.log(2 * np.pi)


result = minimize(jit(value_and_grad(negative_log_likelihood)), np.zeros(3), jac=True, method="L-BFGS-B")
height, length, noise = np.exp(result.x)
print(f"Height {height:.3f}, length {length:.3f}, noise {noise:.3f} (truly {NOISE})")
print(f"Negative log likelihood {result.fun:.3f}, after {result.nfev} gradients")

grid = np.linspace(-1, 11, 300)
across = kernel(grid, x, height, length)
weights = np.linalg.solve(covariance(height, length, noise), across.T).T
mean, spread = weights @ y, np.sqrt(height**2 - (weights * across).sum(axis=1))

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.plot(x, y, ".", color="grey", label="observed")
ax.plot(grid, mean, color="#0072b2", label="posterior mean")
ax.fill_between(
    grid, mean - 2 * spread, mean + 2 * spread, color="#0072b2", alpha=0.2, label="± 2 deviations"
)
ax.set(xlabel="x", ylabel="y")
ax.legend()
Path("output").mkdir(exist_ok=True)
figure.savefig("output/gaussian_process.png")
