"""Calls that do so little, or start with so much, that their fixed cost shows."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np

from autograd import jit

from ..harness import OURS, Contestant, Row, Target, clock, fastest, scaled, timed
from ..networks import LIBRARIES, Job, library
from .training import UNIT, ours, peer

NET = Job((20, 28, 12, 5), optimizer="Adam", batches=16)
STEPS = 1250


def predict(name):
    return timed(library(name).predictor(NET, NET.data[0][:64]))


def stepwise(name, job):
    module = library(name)
    return scaled(module.trainer(job, stepwise=True), job.steps, module.weights)


def step_by_step(name, job, contestant, times):
    peers = {"JAX": partial(stepwise, "JAX", job), "PyTorch": partial(peer, "PyTorch", job)}
    return Row("calls", name, UNIT, {OURS: contestant} | peers, Target(times, ("PyTorch",)))


def whole_call(name, job):
    """The answer is that of one lap, before rounding has had time to grow."""
    module = library(name)

    def contestant(prepare):
        return Contestant(module.weights(prepare(1)()), lambda: clock(prepare(STEPS // job.steps))[0])

    return fastest(contestant(module.trainer(job, **form)) for form in module.FORMS)


def capturing():
    """A tiny function that reaches an attribute and an array, which gradlet checks on each call."""
    settings, coefficients = SimpleNamespace(scale=0.5), np.array([1.0, 2.0, 3.0])
    return lambda x, y: settings.scale * x * y + coefficients[1]


def jax_capturing():
    import jax

    compiled, x, y = jax.jit(capturing()), jax.device_put(2.0), jax.device_put(3.0)
    return timed(lambda: compiled(x, y).block_until_ready())


def rows():
    size, predictors = f"{NET.weight_count:,} weights", {name: partial(predict, name) for name in LIBRARIES}
    targets = [Target(1, ("PyTorch",)), Target(1, ("NumPy",))]
    yield Row("calls", f"predict, 64 rows, {size}", "µs", predictors, targets)
    yield step_by_step(f"a fit for each batch, {size}", NET, partial(stepwise, OURS, NET), 1)
    job = replace(NET, batches=1)
    calling_back = partial(ours, job, callback=lambda epoch, history: None)
    yield step_by_step(f"a callback after each batch, {size}", job, calling_back, 2)
    for dtype in "float64", "float32":
        job = Job((784, 128, 10), 64, dtype=dtype, batches=25)
        contestants = {name: partial(whole_call, name, job) for name in (OURS, "JAX", "NumPy")}
        name = f"a whole fit of {STEPS:,} steps, 784-128-10, {dtype}"
        yield Row("calls", name, "ms", contestants, Target(1.2), tolerance=job.tolerance, most_rounds=3)
    calls = {OURS: lambda: timed(partial(jit(capturing()), 2.0, 3.0)), "JAX": jax_capturing}
    yield Row("calls", "a tiny jit call that captures data", "µs", calls, Target(3))
