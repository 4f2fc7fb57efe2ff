"""Find three reaction rates, nine powers of ten apart, through an integrator whose steps are equations."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

from autograd import jit, root, scan, value_and_grad

START, TRUTH, GUESS = np.array([1.0, 0.0, 0.0]), np.array([0.04, 3e7, 1e4]), np.array([0.2, 1e7, 1e3])
times = np.geomspace(1e-5, 1e5, 400)
seen = slice(79, None, 10)  # the times at which the amounts were measured


def slope(amounts, rates):
    """Robertson's reactions. They are stiff: explicit steps would have to be under a millisecond."""
    a, b, c = amounts
    decay, pairing, exchange = rates[0] * a, rates[1] * b * b, rates[2] * b * c
    return np.array([exchange - decay, decay - pairing - exchange, pairing])


def simulate(rates):
    """The amounts at each time, by a Runge-Kutta method of second order with two implicit stages."""
    share = 1 - np.sqrt(0.5)

    def step(y, h):
        stage = root(lambda z: y + share * h * slope(z, rates) - z, y)
        known = y + (1 - share) / share * (stage - y)
        y = root(lambda z: known + share * h * slope(z, rates) - z, stage)
        return y, y

    return scan(step, START, np.diff(times, prepend=0))[1]


def misfit(log_rates):
    return (np.log(simulate(np.exp(log_rates))[seen] / observed) ** 2).mean()


exact = solve_ivp(lambda t, y: slope(y, TRUTH), (0, times[-1]), START, "LSODA", times, rtol=1e-9, atol=1e-14)
observed = exact.y.T[seen] * np.random.default_rng(0).lognormal(0, 0.1, (len(times[seen]), 3))
objective = jit(value_and_grad(misfit))
result = minimize(objective, np.log(GUESS), jac=True, method="L-BFGS-B", tol=1e-12)
rates = np.exp(result.x)
for rate, truth in zip(rates, TRUTH, strict=True):
    print(f"A rate of {rate:.3g}, truly {truth:.3g}")
print(f"after {result.nfev} gradients, each through {2 * len(times)} roots")

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.set_prop_cycle(color=["#0072b2", "#d55e00", "#009e73"])
scale = [1, 1e4, 1]
ax.semilogx(times, jit(simulate)(rates) * scale, label=["A", "B, times 10,000", "C"])
ax.semilogx(times[seen], observed * scale, ".")
ax.set(xlabel="seconds", ylabel="amounts: measured (dots) and fitted")
ax.legend()
Path("output").mkdir(exist_ok=True)
figure.savefig("output/ode_stiff.png")
