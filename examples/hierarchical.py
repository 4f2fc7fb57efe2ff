"""Who passes an exam? A logistic model of 100,000 pupils in 30 schools, with standard errors."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

from autograd import exp, hessian, jit, softplus, sum_over, take, value_and_grad

PUPILS, SCHOOLS = 100_000, 30
TRUTH = {"baseline": 0.3, "study": 0.8, "absence": -0.5, "log spread": -0.7}

rng = np.random.default_rng(0)
true_effects = rng.normal(0, np.exp(TRUTH["log spread"]), SCHOOLS)
schools = rng.choice(SCHOOLS, PUPILS, p=rng.dirichlet(np.full(SCHOOLS, 2)))  # some large, some small
study, absence = rng.normal(size=(2, PUPILS))
log_odds = TRUTH["baseline"] + true_effects[schools] + TRUTH["study"] * study + TRUTH["absence"] * absence
passed = (rng.logistic(size=PUPILS) < log_odds).astype(float)


def surprise(parameters):
    """The negative log posterior. Each school's effect is normal, with a spread that is estimated too."""
    (baseline, per_study, per_absence, log_spread), effects = parameters[:4], parameters[4:]

    def pupil(school, study, absence, passed):
        z = baseline + take(effects, school) + per_study * study + per_absence * absence
        return softplus(z) - passed * z

    prior = ((effects / exp(log_spread)) ** 2 / 2 + log_spread).sum()
    return prior + sum_over(pupil, schools, study, absence, passed)


curvature = jit(hessian(surprise))
start = np.zeros(len(TRUTH) + SCHOOLS)
result = minimize(jit(value_and_grad(surprise)), start, method="Newton-CG", jac=True, hess=curvature)
errors = np.sqrt(np.diag(np.linalg.inv(curvature(result.x))))  # Laplace's approximation
print(f"{PUPILS:,} pupils, {len(start)} parameters, {result.nit} Newton steps")
for (name, truth), estimate, error in zip(TRUTH.items(), result.x, errors, strict=False):
    print(f"  {name:10} {estimate:6.3f} +- {error:.3f}, truly {truth}")

figure, ax = plt.subplots(figsize=(5, 4.5), layout="constrained")
ax.axline((0, 0), slope=1, color="grey", linewidth=1)
ax.errorbar(true_effects, result.x[4:], 2 * errors[4:], fmt="o", markersize=4, color="#0072b2")
ax.set(xlabel="a school's true effect", ylabel="its estimate, with two standard errors")
Path("output").mkdir(exist_ok=True)
figure.savefig("output/hierarchical.png")
