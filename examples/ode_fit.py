"""Recover a spring's stiffness and damping from noisy positions, by differentiating through an integrator."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import curve_fit, minimize

from autograd import jit, mean, value_and_grad

STEP, TRUTH, GUESS = 0.05, (4.0, 0.4), (3.0, 1.0)
times = STEP * np.arange(1, 201)


def simulate(stiffness, damping):
    """Integrate x'' = -stiffness x - damping x' from rest at x = 1, by fourth-order Runge-Kutta."""

    def slope(state):
        position, velocity = state
        return np.array([velocity, -stiffness * position - damping * velocity])

    state = np.array([1.0, 0.0])
    for _ in times:
        k1 = slope(state)
        k2 = slope(state + STEP / 2 * k1)
        k3 = slope(state + STEP / 2 * k2)
        k4 = slope(state + STEP * k3)
        state = state + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        yield state[0]


def closed_form(t, stiffness, damping):
    decay, frequency = damping / 2, np.sqrt(stiffness - damping**2 / 4)
    return np.exp(-decay * t) * (np.cos(frequency * t) + decay / frequency * np.sin(frequency * t))


def misfit(parameters):
    return mean((x - seen) ** 2 for x, seen in zip(simulate(*parameters), observed, strict=True))


observed = closed_form(times, *TRUTH) + np.random.default_rng(0).normal(0, 0.05, len(times))
result = minimize(jit(value_and_grad(misfit)), GUESS, jac=True, tol=1e-8)
reference, _ = curve_fit(closed_form, times, observed, GUESS)
print(f"Stiffness and damping, truly {TRUTH}")
print(f"  through the integrator: {result.x.round(5)} after {result.nfev} gradients")
print(f"  from the closed form:   {reference.round(5)}, {abs(result.x - reference).max():.1e} away")

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.plot(times, observed, ".", color="grey", label="observed")
ax.plot(times, list(simulate(*GUESS)), "--", color="#d55e00", label="first guess")
ax.plot(times, list(simulate(*result.x)), color="#0072b2", label="fitted")
ax.set(xlabel="time", ylabel="position")
ax.legend()
Path("output").mkdir(exist_ok=True)
figure.savefig("output/ode_fit.png")
