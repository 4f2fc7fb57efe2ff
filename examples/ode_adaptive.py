"""Find the rates of prey and predators from noisy counts, through a solver that chooses its own steps."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

from autograd import clip, detach, jit, minimum, scan, value_and_grad, where, while_loop

START, TRUTH, GUESS, TOLERANCE = np.array([10.0, 5.0]), (1.1, 0.4, 0.1, 0.5), (1.0, 0.3, 0.15, 0.6), 1e-7
times = np.linspace(0.5, 15, 30)


def slope(t, animals, rates):
    prey, predators = animals
    return np.array([prey * (rates[0] - rates[1] * predators), predators * (rates[2] * prey - rates[3])])


def solve(rates, times):
    """The animals at each time, and the steps tried so far, by Bogacki and Shampine's method."""

    def advance(state, end):
        def attempt(state):
            t, y, h, tries = state
            h = minimum(h, end - t)
            k1 = slope(t, y, rates)
            k2 = slope(t + h / 2, y + h / 2 * k1, rates)
            k3 = slope(t + 3 / 4 * h, y + 3 / 4 * h * k2, rates)
            new = y + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
            miss = h / 72 * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(t + h, new, rates))
            error = detach(abs(miss / y).sum()) / TOLERANCE  # the choice of step needs no gradient
            good, stretch = error <= 1, clip(0.9 * error ** (-1 / 3), 0.2, 5)
            return where(good, t + h, t), np.where(good, new, y), h * stretch, tries + 1

        state = while_loop(lambda state: state[0] < end, attempt, state)
        return state, state[1]

    (*_, tries), animals = scan(advance, (0.0, START, 0.1, 0), times)
    return animals, tries


def misfit(log_rates):
    return (np.log(solve(np.exp(log_rates), times)[0] / observed) ** 2).mean()


exact = solve_ivp(slope, (0, times[-1]), START, t_eval=times, args=[TRUTH], rtol=1e-10, atol=1e-10).y.T
observed = exact * np.random.default_rng(0).lognormal(0, 0.1, exact.shape)
objective = jit(value_and_grad(misfit))
result = minimize(objective, np.log(GUESS), jac=True, method="L-BFGS-B", bounds=[(-4, 1)] * 4, tol=1e-10)
rates = np.exp(result.x)
print(f"Rates {rates.round(3)}, truly {TRUTH}, after {result.nfev} gradients")

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.set_prop_cycle(color=["#0072b2", "#d55e00"])
grid = np.linspace(0, times[-1], 300)[1:]
ax.plot(grid, jit(solve)(rates, grid)[0], label=["prey", "predators"])
ax.plot(times, observed, ".")
ax.set(xlabel="time", ylabel="animals: counted (dots) and fitted")
ax.legend()
Path("output").mkdir(exist_ok=True)
figure.savefig("output/ode_adaptive.png")
