"""The Black-Scholes price and Greeks of a million call options, from the price formula alone."""

import math
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

from autograd import erf, exp, grad, log, sqrt, value_and_grad, vmap


def cdf(x):
    return 0.5 * (1 + erf(x / math.sqrt(2)))


def price(spot, strike, years, rate, volatility):
    spread = volatility * sqrt(years)
    d1 = (log(spot / strike) + rate * years) / spread + spread / 2
    return spot * cdf(d1) - strike * exp(-rate * years) * cdf(d1 - spread)


@vmap
def greeks(*option):
    value, (delta, ageing, rho, vega) = value_and_grad(price, argnums=(0, 2, 3, 4))(*option)
    gamma = grad(grad(price))(*option)
    return {"price": value, "delta": delta, "gamma": gamma, "vega": vega, "theta": -ageing, "rho": rho}


def closed_form(spot, strike, years, rate, volatility):
    """The same six from the textbook, derived by hand."""
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    delta, density, owed = norm.cdf(d1), norm.pdf(d1), strike * np.exp(-rate * years) * norm.cdf(d1 - spread)
    return {
        "price": spot * delta - owed,
        "delta": delta,
        "gamma": density / (spot * spread),
        "vega": spot * density * np.sqrt(years),
        "theta": -spot * density * spread / (2 * years) - rate * owed,
        "rho": years * owed,
    }


ranges = [(50, 150), (50, 150), (0.1, 2), (0, 0.08), (0.1, 0.6)]
rng = np.random.default_rng(0)
options = [rng.uniform(low, high, 1_000_000) for low, high in ranges]
start = time.perf_counter()
results = greeks(*options)
print(f"{len(options[0]):,} options in {time.perf_counter() - start:.2f} s, compiling included")
errors = {name: abs(results[name] - exact).max() for name, exact in closed_form(*options).items()}
for name, error in errors.items():
    print(f"  {name}: at most {error:.1e} from the closed form")

figure, axes = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
spots = np.linspace(50, 150, 200)
for years, style in (0.1, "-"), (0.5, "--"), (2, ":"):
    curves = greeks(*np.broadcast_arrays(spots, 100, years, 0.03, 0.25))
    for ax, (name, curve) in zip(axes.flat, curves.items(), strict=True):
        ax.plot(spots, curve, style, color="#0072b2", label=f"{years} years")
        ax.set_title(name)
axes[0, 0].legend()
figure.supxlabel("spot price, for a strike of 100")
Path("output").mkdir(exist_ok=True)
figure.savefig("output/black_scholes.png")
