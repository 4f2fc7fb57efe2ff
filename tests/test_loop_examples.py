"""The examples that keep their loops, each against a reference that uses no gradlet."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares
from scipy.special import expit


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name):
        variables = runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
        assert (tmp_path / "output" / f"{name}.png").stat().st_size > 1000
        return SimpleNamespace(**variables)

    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield run
    plt.close("all")


def test_the_hierarchical_model_has_the_mode_and_standard_errors_derived_by_hand(run):
    example = run("hierarchical")
    x, passed, membership = example.result.x, example.passed, np.eye(example.SCHOOLS)[example.schools]
    design = np.column_stack([1 + 0 * passed, example.study, example.absence, 0 * passed, membership])
    chance, effects, precision = expit(design @ x), x[4:], np.exp(-2 * x[3])
    slope, curvature = design.T @ (chance - passed), design.T * (chance * (1 - chance)) @ design
    slope[3:] += [len(effects) - precision * effects @ effects, *precision * effects]
    curvature[3, 3] = 2 * precision * effects @ effects
    curvature[3, 4:] = curvature[4:, 3] = -2 * precision * effects
    curvature[4:, 4:] += precision * np.eye(len(effects))

    assert example.errors == pytest.approx(np.sqrt(np.diag(np.linalg.inv(curvature))), rel=1e-9)
    assert (abs(np.linalg.solve(curvature, slope)) < example.errors / 100).all()
    assert (abs(x[:4] - list(example.TRUTH.values())) < 3 * example.errors[:4]).all()


def test_calibrating_through_the_adaptive_solver_agrees_with_scipy(run):
    example = run("ode_adaptive")

    def residuals(rates):
        options = {"t_eval": example.times, "args": [rates], "rtol": 1e-10, "atol": 1e-10}
        animals = solve_ivp(example.slope, (0, example.times[-1]), example.START, "DOP853", **options).y.T
        return np.log(animals / example.observed).ravel()

    reference = least_squares(residuals, example.TRUTH)
    errors = 0.1 * np.sqrt(np.diag(np.linalg.inv(reference.jac.T @ reference.jac)))  # the noise is 10%
    assert example.result.success
    assert example.rates == pytest.approx(reference.x, rel=1e-4)
    assert (abs(example.rates - example.TRUTH) < 3 * errors).all()


def test_fitting_through_implicit_steps_agrees_with_scipy(run):
    example = run("ode_stiff")

    def residuals(log_rates):
        span, times, rates = (0, example.times[-1]), example.times[example.seen], np.exp(log_rates)
        options = {"method": "LSODA", "t_eval": times, "rtol": 1e-9, "atol": 1e-14}
        amounts = solve_ivp(lambda _, y: example.slope(y, rates), span, example.START, **options).y.T
        return np.log(amounts / example.observed).ravel()

    reference = least_squares(residuals, np.log(example.TRUTH), diff_step=1e-5)
    assert example.result.success
    assert example.rates == pytest.approx(np.exp(reference.x), rel=2e-3)
    assert example.rates == pytest.approx(example.TRUTH, rel=0.05)
